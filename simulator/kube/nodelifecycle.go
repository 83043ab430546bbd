package kube

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

const (
	// NodeMonitorGrace is the default of kube-controller-manager's --node-monitor-grace-period.
	NodeMonitorGrace = 50 * time.Second

	// defaultToleration is what admission grants every pod on a Node that is not Ready.
	defaultToleration = 5 * time.Minute
	podGCPeriod       = 20 * time.Second
	orphanQuarantine  = 40 * time.Second
)

// NodeLifecycle marks a Node unreachable once its Lease is older than grace,
// keeps the taints that mirror its state, and deletes the pods that a NoExecute
// taint drives off. It leaves alone the conditions of a Node without a Lease.
func NodeLifecycle(grace time.Duration) Controller {
	type exposure struct{ pod, taint string }
	var exposed stopwatch[exposure]
	return func(c *Cluster) {
		exposed.lap()
		for _, node := range all[*corev1.Node](c) {
			lease, ok := find[*coordinationv1.Lease](c, corev1.NamespaceNodeLease, node.Name)
			if ok && time.Since(lease.Spec.RenewTime.Time) > grace && readiness(node) != corev1.ConditionUnknown {
				node = edit(c, node, markUnreachable)
			}
			if taints := mirroredTaints(node); !slices.Equal(taints, node.Spec.Taints) {
				edit(c, node, func(node *corev1.Node) { node.Spec.Taints = taints })
			}
		}
		for _, pod := range all[*corev1.Pod](c) {
			node, ok := find[*corev1.Node](c, "", pod.Spec.NodeName)
			if !ok {
				continue
			}
			if PodReady(pod) && readiness(node) == corev1.ConditionUnknown {
				pod = edit(c, pod, func(pod *corev1.Pod) {
					SetPodCondition(&pod.Status, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
				})
			}
			for _, taint := range node.Spec.Taints {
				if limit, limited := toleratedFor(pod, taint); limited && exposed.elapsed(exposure{string(pod.UID), taint.Key}) >= limit {
					c.tableOf(pod).beginDeletion(pod, nil)
					break
				}
			}
		}
	}
}

func markUnreachable(node *corev1.Node) {
	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		condition.Status, condition.LastTransitionTime = corev1.ConditionUnknown, now()
		condition.Reason, condition.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
	}
}

func mirroredTaints(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	mirror := func(key string, effect corev1.TaintEffect, wanted bool) {
		taint := corev1.Taint{Key: key, Effect: effect}
		switch i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); {
		case wanted && i < 0:
			taints = append(taints, taint)
		case !wanted && i >= 0:
			taints = slices.Delete(taints, i, i+1)
		}
	}
	mirror(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable)
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
		mirror(corev1.TaintNodeNotReady, effect, readiness(node) == corev1.ConditionFalse)
		mirror(corev1.TaintNodeUnreachable, effect, readiness(node) == corev1.ConditionUnknown)
	}
	return taints
}

// toleratedFor returns how long the pod may stay under the taint, if there is a limit.
func toleratedFor(pod *corev1.Pod, taint corev1.Taint) (limit time.Duration, limited bool) {
	if taint.Effect != corev1.TaintEffectNoExecute {
		return 0, false
	}
	if toleration := tolerationOf(&pod.Spec, taint); toleration != nil {
		return time.Duration(ptr.Deref(toleration.TolerationSeconds, 0)) * time.Second, toleration.TolerationSeconds != nil
	}
	if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
		return defaultToleration, true
	}
	return 0, true
}

func tolerationOf(spec *corev1.PodSpec, taint corev1.Taint) *corev1.Toleration {
	for i := range spec.Tolerations {
		if spec.Tolerations[i].ToleratesTaint(klog.Background(), &taint, false) {
			return &spec.Tolerations[i]
		}
	}
	return nil
}

// PodGC force-deletes, every 20 seconds, the pods whose Node has been gone for
// 40, and terminating pods on a Node that is out of service and not Ready.
func PodGC() Controller {
	var missing stopwatch[string]
	var last time.Time
	return func(c *Cluster) {
		if time.Since(last) < podGCPeriod {
			return
		}
		last = time.Now()
		missing.lap()
		for _, pod := range all[*corev1.Pod](c) {
			node, exists := find[*corev1.Node](c, "", pod.Spec.NodeName)
			orphaned := !exists && pod.Spec.NodeName != "" && missing.elapsed(pod.Spec.NodeName) >= orphanQuarantine
			abandoned := exists && pod.DeletionTimestamp != nil && !NodeReady(node) && HasTaint(node, corev1.TaintNodeOutOfService)
			if orphaned || abandoned {
				pod = edit(c, pod, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
				_ = c.tableOf(pod).delete(keyOf(pod), *metav1.NewDeleteOptions(0))
			}
		}
	}
}
