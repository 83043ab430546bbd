package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Scheduler binds each pending pod to the Node with the fewest pods among those
// that suit it, going by [Misfit] and the zones of the pod's volumes.
func Scheduler() Controller {
	return func(c *Cluster) {
		residents := map[string][]*corev1.Pod{}
		for _, pod := range all[*corev1.Pod](c) {
			if !Finished(pod) {
				residents[pod.Spec.NodeName] = append(residents[pod.Spec.NodeName], pod)
			}
		}
		nodes := all[*corev1.Node](c)
		for _, pod := range residents[""] {
			slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return len(residents[a.Name]) - len(residents[b.Name]) })
			i := slices.IndexFunc(nodes, func(node *corev1.Node) bool {
				return Misfit(pod, node, residents[node.Name]) == "" && c.reachesVolumes(pod, node)
			})
			if i >= 0 {
				c.bind(pod, nodes[i].Name)
				residents[nodes[i].Name] = append(residents[nodes[i].Name], pod)
				continue
			}
			edit(c, pod, func(pod *corev1.Pod) {
				SetPodCondition(&pod.Status, corev1.PodCondition{
					Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
				})
			})
		}
	}
}

// Misfit says why the pod cannot join the residents of a Node: for its labels,
// its taints or its allocatable resources. It returns "" if the pod fits.
func Misfit(pod *corev1.Pod, node *corev1.Node, residents []*corev1.Pod) string {
	if reason := unwelcome(pod, node); reason != "" {
		return reason
	}
	if short := Shortages(pod, node.Status.Allocatable, residents); len(short) > 0 {
		return "Insufficient " + strings.Join(short, ", ")
	}
	return ""
}

func unwelcome(pod *corev1.Pod, node *corev1.Node) string {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return "node affinity or selector does not match"
	}
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append(slices.Clip(taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	for _, taint := range taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && tolerationOf(&pod.Spec, taint) == nil {
			return fmt.Sprintf("untolerated taint %s", taint.Key)
		}
	}
	return ""
}

// Shortages names the resources of which the residents leave too little for the pod.
func Shortages(pod *corev1.Pod, allocatable corev1.ResourceList, residents []*corev1.Pod) []string {
	needed := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, resident := range residents {
		for name, used := range resourcehelper.PodRequests(resident, resourcehelper.PodResourcesOptions{}) {
			if sum, ok := needed[name]; ok {
				sum.Add(used)
				needed[name] = sum
			}
		}
	}
	needed[corev1.ResourcePods] = *resource.NewQuantity(int64(len(residents)+1), resource.DecimalSI)
	var short []string
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if sum := needed[name]; sum.Cmp(allocatable[name]) > 0 {
			short = append(short, string(name))
		}
	}
	return short
}

func (c *Cluster) reachesVolumes(pod *corev1.Pod, node *corev1.Node) bool {
	for _, volume := range c.volumesOf(pod) {
		if affinity := volume.Spec.NodeAffinity; affinity != nil {
			if matches, _ := schedulinghelper.MatchNodeSelectorTerms(node, affinity.Required); !matches {
				return false
			}
		}
	}
	return true
}

func (c *Cluster) bind(pod *corev1.Pod, node string) {
	edit(c, pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName = node
		SetPodCondition(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	})
}
