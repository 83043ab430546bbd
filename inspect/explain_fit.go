package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/warmscaler/warmscaler/templates"
)

// Fit says whether one pod of a workload fits a new node, by resources, node
// selectors, node affinity and taints.
type Fit struct {
	Workload string `json:"workload"`
	Fits     bool   `json:"fits"`
	// Zone is the part of a split group that was judged: the first that fits, if any does.
	Zone    string   `json:"zone,omitempty"`
	Reasons []string `json:"reasons,omitempty"`

	Requests   corev1.ResourceList `json:"requests"`
	DaemonSets []string            `json:"daemonSets,omitempty"`
	// Free is what the DaemonSets leave of the resources that the pod asks for.
	Free corev1.ResourceList `json:"free"`
}

func bestFit(w Workload, t *templates.Template, zones []string, daemonSets []appsv1.DaemonSet) (fit Fit) {
	for _, zone := range zones {
		fit = judgeFit(w, t.Node(zone), daemonSets)
		if fit.Zone = zone; fit.Fits {
			break
		}
	}
	return fit
}

func judgeFit(w Workload, node *corev1.Node, daemonSets []appsv1.DaemonSet) Fit {
	fit := Fit{Workload: w.Kind + " " + w.Name, Reasons: objections(w.Spec, node), Requests: requestsOf(w.Spec), Free: corev1.ResourceList{}}
	taken := corev1.ResourceList{}
	for _, ds := range daemonSets {
		itself := w.Kind == "DaemonSet" && w.Name == ds.Name && cmp.Or(w.Namespace, ds.Namespace) == ds.Namespace
		if itself || len(objections(ds.Spec.Template.Spec, node)) > 0 {
			continue
		}
		fit.DaemonSets = append(fit.DaemonSets, ds.Namespace+"/"+ds.Name)
		for name, quantity := range requestsOf(ds.Spec.Template.Spec) {
			quantity.Add(taken[name])
			taken[name] = quantity
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fit.Requests)) {
		asked, allocatable := fit.Requests[name], node.Status.Allocatable[name]
		free := allocatable.DeepCopy()
		if free.Sub(taken[name]); free.Sign() < 0 {
			free.Set(0)
		}
		if fit.Free[name] = free; asked.Cmp(free) > 0 {
			fit.Reasons = append(fit.Reasons, fmt.Sprintf("It asks for %s of %s, and %s is free: %s allocatable, less %s for DaemonSets.",
				asked.String(), name, amount(name, free), amount(name, allocatable), amount(name, taken[name])))
		}
	}
	fit.Fits = len(fit.Reasons) == 0
	return fit
}

// requestsOf counts as the scheduler does, once the API server has filled in requests from limits.
func requestsOf(spec corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	requests := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// objections returns why a pod may not run on the node, whatever its size.
func objections(spec corev1.PodSpec, node *corev1.Node) []string {
	var reasons []string
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if value, ok := node.Labels[key]; !ok || value != spec.NodeSelector[key] {
			reasons = append(reasons, fmt.Sprintf("It selects %s=%s, and the template has %s.", key, spec.NodeSelector[key], labelOf(node, key)))
		}
	}
	if matches, err := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: spec.Affinity}}).Match(node); err != nil {
		reasons = append(reasons, fmt.Sprintf("Its node affinity is not valid: %v.", err))
	} else if !matches {
		reasons = append(reasons, "Its required node affinity does not match: the template has "+labelsAskedFor(spec.Affinity, node)+".")
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !schedulinghelpers.TolerationsTolerateTaint(klog.Background(), spec.Tolerations, &taint, true) {
			reasons = append(reasons, fmt.Sprintf("It does not tolerate the taint %s.", taint.ToString()))
		}
	}
	return reasons
}

func labelsAskedFor(affinity *corev1.Affinity, node *corev1.Node) string {
	labels := map[string]bool{}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			labels[labelOf(node, expression.Key)] = true
		}
	}
	return cmp.Or(strings.Join(slices.Sorted(maps.Keys(labels)), ", "), "another name")
}

func labelOf(node *corev1.Node, key string) string {
	if value, ok := node.Labels[key]; ok {
		return key + "=" + value
	}
	return "no label " + key
}
