package kube

import (
	"fmt"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

func (c *Cluster) evict(key types.NamespacedName, eviction *policyv1.Eviction) error {
	pods := c.tableOf(&corev1.Pod{})
	obj, err := pods.get(key)
	if err != nil {
		return err
	}
	if pod := as[*corev1.Pod](obj); pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
		if err := c.checkBudgets(pod); err != nil {
			return err
		}
	}
	return pods.delete(key, ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{}))
}

// checkBudgets works from each budget's spec and the pods as they are now, as
// if the disruption controller had no lag. It ignores the budget's status.
func (c *Cluster) checkBudgets(pod *corev1.Pod) error {
	budgets := slices.DeleteFunc(all[*policyv1.PodDisruptionBudget](c), func(budget *policyv1.PodDisruptionBudget) bool {
		return !covers(budget, pod)
	})
	if len(budgets) == 0 {
		return nil
	}
	if len(budgets) > 1 {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	}
	budget := budgets[0]
	healthy, desired := c.health(budget)
	alwaysAllow := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	if healthy > desired || !PodReady(pod) && (alwaysAllow || healthy == desired && desired > 0) {
		return nil
	}
	refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", budget.Name, desired, healthy),
	}}
	return refusal
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

func (c *Cluster) health(budget *policyv1.PodDisruptionBudget) (healthy, desired int) {
	expected, counted := 0, sets.New[string]()
	for _, pod := range all[*corev1.Pod](c) {
		if !covers(budget, pod) {
			continue
		}
		if PodReady(pod) && pod.DeletionTimestamp == nil {
			healthy++
		}
		// A StatefulSet's missing pods still count against its budget.
		set, owned := find[*appsv1.StatefulSet](c, pod.Namespace, ptr.Deref(metav1.GetControllerOf(pod), metav1.OwnerReference{}).Name)
		if !owned {
			expected++
		} else if !counted.Has(set.Name) {
			counted.Insert(set.Name)
			expected += int(ptr.Deref(set.Spec.Replicas, 1))
		}
	}
	if budget.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, expected, true)
		return healthy, max(expected-unavailable, 0)
	}
	desired, _ = intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, expected, true)
	return healthy, desired
}
