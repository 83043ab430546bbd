package warmpool

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
)

const (
	// excludeDisruption keeps a Node out of the count from which the node
	// controller concludes that a zone is down, and slows its evictions.
	excludeDisruption = "node.kubernetes.io/exclude-disruption"
	// shutdownTaint is the cloud controller's mark on a stopped instance's Node.
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
)

// fence returns the marks of a Node whose instance is in a pool.
//
// It rests on a cordon because every DaemonSet tolerates one: the network,
// storage and GPU plugins must run for the node to be of use later.
func fence(node *corev1.Node) nodemarks.Marks {
	marks := nodemarks.Marks{
		Cordon: true,
		Labels: map[string]string{
			cluster.PoolLabel:                "true",
			corev1.LabelNodeExcludeBalancers: "true",
			excludeDisruption:                "true",
		},
	}
	if !cluster.IsReady(node) || cluster.HasTaint(node, corev1.TaintNodeDiskPressure) || cluster.HasTaint(node, corev1.TaintNodeNetworkUnavailable) {
		// Cluster Autoscaler stops once too many Nodes are unready, be they in a
		// group or not. Only those with its own taint are left out of the count.
		since := strconv.FormatInt(node.CreationTimestamp.Unix(), 10)
		marks.Taints = []corev1.Taint{{Key: cluster.ToBeDeletedTaint, Value: since, Effect: corev1.TaintEffectNoSchedule}}
	}
	if !cluster.HasGPU(node) {
		// One Node in no group, with this label and no GPU, fails every scale-up.
		marks.HiddenLabels = []string{cluster.GPULabel}
	}
	return marks
}

// putUp fences a Node. The registration taint has then done its job, and Cluster
// Autoscaler's marks would keep DaemonSets off.
func putUp(node *corev1.Node) []nodemarks.Edit {
	return []nodemarks.Edit{
		nodemarks.Set(nodemarks.WarmPool, fence(node)),
		nodemarks.DropTaint(nodemarks.RegistrationTaint),
		nodemarks.DropAutoscalerMarks(),
	}
}

// takeDown leaves a Node as a new one would be, but for start-up taints: the
// agents that remove those do so only when they start.
func takeDown() []nodemarks.Edit {
	return []nodemarks.Edit{
		nodemarks.Require(cluster.IsReady),
		nodemarks.Release(nodemarks.WarmPool, nodemarks.Termination),
		nodemarks.DropTaint(nodemarks.RegistrationTaint),
		nodemarks.DropTaint(shutdownTaint),
		nodemarks.DropAutoscalerMarks(),
	}
}

func isFenced(node *corev1.Node) bool {
	return cluster.InPool(node) || nodemarks.Has(node, nodemarks.WarmPool)
}

// wasDrained reports whether the Node bears the marks of one that was leaving.
func wasDrained(node *corev1.Node) bool {
	return node != nil && (cluster.HasTaint(node, cluster.ToBeDeletedTaint) || (node.Spec.Unschedulable && nodemarks.Has(node, nodemarks.Termination)))
}

// catchingUp reports whether a Ready Node still lacks something that is on its
// way. Cluster Autoscaler has no patience with an old Node: were this one handed
// over now, it would start another for the same pods.
func catchingUp(node *corev1.Node) bool {
	return cluster.LostGPU(node) || cluster.HasTaint(node, corev1.TaintNodeNotReady) ||
		cluster.HasTaint(node, corev1.TaintNodeUnreachable) || cluster.HasTaint(node, corev1.TaintNodeNetworkUnavailable)
}

// awaitsGPU reports whether the Node is meant to have a GPU that it does not offer yet.
func awaitsGPU(node *corev1.Node) bool {
	return !cluster.HasGPU(node) && nodemarks.Hides(node, cluster.GPULabel)
}
