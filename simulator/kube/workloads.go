package kube

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Workloads creates the missing pods of StatefulSets and DaemonSets, all at
// once, and deletes a StatefulSet's surplus. A StatefulSet's claims must exist
// already. Nothing is ever rolled out, and no status is kept.
func Workloads() Controller {
	return func(c *Cluster) {
		for _, set := range all[*appsv1.StatefulSet](c) {
			c.syncStatefulSet(set)
		}
		for _, set := range all[*appsv1.DaemonSet](c) {
			c.syncDaemonSet(set)
		}
	}
}

func (c *Cluster) syncStatefulSet(set *appsv1.StatefulSet) {
	wanted := sets.New[string]()
	for ordinal := range ptr.Deref(set.Spec.Replicas, 1) {
		name := fmt.Sprintf("%s-%d", set.Name, ordinal)
		wanted.Insert(name)
		if _, exists := find[*corev1.Pod](c, set.Namespace, name); exists {
			continue
		}
		pod := podOf(set, "StatefulSet", &set.Spec.Template)
		pod.Name = name
		for _, claim := range set.Spec.VolumeClaimTemplates {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + name},
			}})
		}
		c.add(pod)
	}
	for _, pod := range c.podsOwnedBy(set.UID) {
		if !wanted.Has(pod.Name) || Finished(pod) {
			c.tableOf(pod).beginDeletion(pod, nil)
		}
	}
}

func (c *Cluster) syncDaemonSet(set *appsv1.DaemonSet) {
	served := sets.New[string]()
	for _, pod := range c.podsOwnedBy(set.UID) {
		served.Insert(pod.Spec.NodeName)
	}
	model := podOf(set, "DaemonSet", &set.Spec.Template)
	model.GenerateName = set.Name + "-"
	model.Spec.Tolerations = append(model.Spec.Tolerations,
		corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
		corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	)
	for _, node := range all[*corev1.Node](c) {
		if !served.Has(node.Name) && unwelcome(model, node) == "" {
			pod := model.DeepCopy()
			pod.Spec.NodeName = node.Name
			c.add(pod)
		}
	}
}

func podOf(owner metav1.Object, kind string, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = owner.GetNamespace()
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	return pod
}

func (c *Cluster) podsOwnedBy(uid types.UID) []*corev1.Pod {
	var owned []*corev1.Pod
	for _, pod := range all[*corev1.Pod](c) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.UID == uid {
			owned = append(owned, pod)
		}
	}
	return owned
}
