package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
)

var (
	shutdownTaint      = corev1.Taint{Key: "node.cloudprovider.kubernetes.io/shutdown", Effect: corev1.TaintEffectNoSchedule}
	uninitializedTaint = corev1.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule}
)

// checkInstances is the cloud controller manager's round. It acts on a Node
// only once that is not Ready, and leaves alone those of no simulated instance.
func (f *Fleet) checkInstances(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	nodes, _ := f.cache.nodes.List(labels.Everything())
	for _, node := range nodes {
		h := f.named[node.Name]
		if h == nil {
			continue
		}
		var err error
		switch ready, tainted := kube.NodeReady(node), kube.HasTaint(node, shutdownTaint.Key); {
		case ready && tainted:
			_, err = f.client.CoreV1().Nodes().Update(ctx, withoutTaint(node, shutdownTaint.Key), metav1.UpdateOptions{})
		case !ready && h.terminated() && node.DeletionTimestamp == nil:
			err = f.client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{})
		case !ready && h.instance.EC2State == simulator.EC2Stopped && !tainted:
			node = node.DeepCopy()
			node.Spec.Taints = append(node.Spec.Taints, shutdownTaint)
			_, err = f.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		f.report(ctx, err)
	}
}

// initialize is the cloud controller manager's part in a registration.
func (k *kubelet) initialize(ctx context.Context, node *corev1.Node) error {
	if node.Spec.ProviderID != "" || !k.alarm.passed(k.registerAt.Add(k.machine.InitializeAfter)) {
		return nil
	}
	node = withoutTaint(node, uninitializedTaint.Key)
	node.Spec.ProviderID = k.instance.ProviderID()
	_, err := k.fleet.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

func withoutTaint(node *corev1.Node, key string) *corev1.Node {
	node = node.DeepCopy()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	return node
}
