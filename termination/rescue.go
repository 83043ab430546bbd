package termination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/eviction"
)

const (
	rescueTimeout = 30 * time.Second
	// managedAnnotation is how a kubelet hands its volumes to the attach/detach controller.
	managedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"
)

// rescue frees the pods and volumes of an instance that is down. No kubelet will
// report them gone, so Kubernetes would wait six minutes, or for ever.
func (i *instance) rescue(ctx context.Context) (err error) {
	if i.held {
		err = i.release(ctx, dead, "EC2 reports it "+string(i.power))
	}
	until := time.Now().Add(rescueTimeout)
	if i.power == cloud.MachineStopped {
		until = i.powerAt.Add(stoppedFor)
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	if i.node == nil {
		return errors.Join(err, i.standIn(ctx))
	}
	return errors.Join(err, i.clearNode(ctx))
}

func (i *instance) clearNode(ctx context.Context) error {
	pods, volumes, unknown := i.findRemains(ctx)
	switch {
	case len(pods) > 0 || len(volumes) > 0:
		i.remains = remainsSome
	case unknown == nil:
		i.remains = remainsNone
	case i.hasVolumes:
		i.remains = remainsSome
	}
	// Where it changes the marks, the patch proves that the Node is still the one that we judged.
	if err := i.mark(ctx); err != nil || !i.down() {
		return errors.Join(unknown, err)
	}
	if i.remains == remainsNone && i.power == cloud.MachineTerminated {
		i.machine.seenTo = true // A DaemonSet's volume stays attached, and calls for no stand-in.
		return i.deleteNode(ctx)
	}
	if i.remains != remainsSome {
		return unknown
	}
	if !i.machine.seenTo {
		i.machine.seenTo = true
		i.metrics.rescues.Inc()
		left := blockers{pods: pods, volumes: volumes}.describe(func(*corev1.Pod) string { return "" })
		i.tell(cluster.Warning, "InstanceDown", fmt.Sprintf("EC2 reports the instance %s. Declared the node out of service, to free %s", i.power, enumerate(left)))
	}
	err := eachPod(pods, func(pod *corev1.Pod) error { return eviction.Erase(ctx, i.cfg.Client, pod) })
	return errors.Join(unknown, err, i.noteDrained(ctx, true))
}

// findRemains returns the pods and volumes that can live on elsewhere. The word
// that there are none comes from the API server.
func (i *instance) findRemains(ctx context.Context) (pods []*corev1.Pod, volumes []attachments.Attachment, err error) {
	all, err := eviction.PodsOn(ctx, i.cfg.Client, i.node.Name)
	if err != nil {
		return nil, nil, err
	}
	var staying []*corev1.Pod
	for _, pod := range slices.SortedFunc(slices.Values(all), byName) {
		switch {
		case eviction.Stays(pod):
			staying = append(staying, pod)
		case eviction.Finished(pod) && pod.DeletionTimestamp == nil, erased(pod):
		default:
			pods = append(pods, pod)
		}
	}
	if volumes, err = attachments.Awaited(ctx, i.cfg.Client, i.attached, staying); err != nil || len(pods)+len(volumes) > 0 {
		return pods, volumes, err
	}
	attached, err := i.freshVolumes(ctx)
	if err != nil {
		return nil, nil, err
	}
	volumes, err = attachments.Awaited(ctx, i.cfg.Client, attached, staying)
	return nil, volumes, err
}

// erased reports whether only a finalizer keeps the pod.
func erased(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// deleteNode does at once what a cloud controller would do within a minute.
func (i *instance) deleteNode(ctx context.Context) error {
	if i.deleting() {
		return nil
	}
	only := metav1.Preconditions{UID: &i.node.UID, ResourceVersion: &i.node.ResourceVersion}
	err := i.cfg.Client.CoreV1().Nodes().Delete(ctx, i.node.Name, metav1.DeleteOptions{Preconditions: &only})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete Node %s: %w", i.node.Name, err)
	}
	return nil
}

// standIn puts back, for a few seconds, a Node that was deleted before our
// finalizer was on it. The attach/detach controller reads the out-of-service
// taint only from a Node. A stopped instance gets none: it would adopt it.
func (i *instance) standIn(ctx context.Context) error {
	if i.power != cloud.MachineTerminated || !i.orphanedVolumes() {
		return nil
	}
	if attached, err := i.freshVolumes(ctx); len(attached) == 0 {
		return err
	}
	_, err := i.cfg.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: i.lastNode.Name, Annotations: map[string]string{managedAnnotation: "true"}},
		Spec:       corev1.NodeSpec{ProviderID: i.lastNode.Spec.ProviderID, Unschedulable: true, Taints: []corev1.Taint{outOfServiceTaint}},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create a stand-in for Node %s: %w", i.lastNode.Name, err)
	}
	return nil
}
