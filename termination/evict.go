package termination

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/eviction"
)

// podsAtOnce bounds the requests that one node has in flight.
const podsAtOnce = 10

// attempt is the latest try at moving one pod.
type attempt struct {
	refusal error
	retryAt time.Time
	pause   time.Duration
	// overridden is set once the pod was deleted in spite of a refusal.
	overridden bool
}

func (i *instance) watchPods(ctx context.Context) {
	if i.drain.pods == nil && i.node != nil {
		i.drain.pods = eviction.WatchPods(ctx, i.cfg.Client, i.node.Name, func() { i.queue.Add(i.id) })
	}
}

func (i *instance) cachedPods() ([]*corev1.Pod, bool) {
	if i.drain.pods == nil {
		return nil, false
	}
	return i.drain.pods.Pods()
}

// evict asks each pod to leave that is due to be asked.
func (i *instance) evict(ctx context.Context, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		i.drain.attempts = nil
		return nil
	}
	by := i.deadlines()
	force := !time.Now().Before(by.budgets)
	due := i.duePods(pods)
	// With no fence, the pods would only come back.
	if len(due) == 0 || (!force && !i.fenced()) {
		return nil
	}
	if leaving, err := i.stillLeaving(ctx); !leaving {
		return err
	}
	defer i.tellOverrides(due)
	return eachPod(due, func(pod *corev1.Pod) error {
		a := i.drain.attempts[pod.UID]
		a.refusal, a.overridden = eviction.Evict(ctx, i.cfg.Client, pod, time.Until(by.pods)), false
		if a.refusal != nil && force {
			a.refusal = eviction.Delete(ctx, i.cfg.Client, pod, time.Until(by.pods))
			a.overridden = a.refusal == nil
		}
		a.pause = doubled(a.pause, longestRetry)
		if a.retryAt = time.Now().Add(a.pause); !force {
			a.retryAt = earlier(a.retryAt, by.budgets)
		}
		i.wakeAt(a.retryAt)
		return nil // A refusal is something to wait for, and no failure.
	})
}

// eachPod does all the pods side by side, and returns the first error.
func eachPod(pods []*corev1.Pod, do func(*corev1.Pod) error) error {
	var requests errgroup.Group
	requests.SetLimit(podsAtOnce)
	for _, pod := range pods {
		requests.Go(func() error { return do(pod) })
	}
	return requests.Wait()
}

// duePods returns the pods to ask now, and forgets those that have gone.
func (i *instance) duePods(pods []*corev1.Pod) (due []*corev1.Pod) {
	attempts := make(map[types.UID]*attempt, len(pods))
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		a := i.drain.attempts[pod.UID]
		if a == nil {
			a = &attempt{}
		}
		if attempts[pod.UID] = a; time.Now().Before(a.retryAt) {
			i.wakeAt(a.retryAt)
		} else {
			due = append(due, pod)
		}
	}
	i.drain.attempts = attempts
	return due
}

// stillLeaving asks AWS about a return to the pool. Unlike a termination it may
// be over, and the node back at work, while our snapshot is out of date.
func (i *instance) stillLeaving(ctx context.Context) (bool, error) {
	if !i.departing(returning) {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	membership, err := i.cfg.Lookups.Membership(ctx, i.id)
	return err == nil && membership.State.InPool(), err
}

func (i *instance) tellOverrides(asked []*corev1.Pod) {
	var deleted []*corev1.Pod
	for _, pod := range asked {
		if i.drain.attempts[pod.UID].overridden {
			deleted = append(deleted, pod)
		}
	}
	if len(deleted) > 0 {
		i.metrics.overrides.Add(float64(len(deleted)))
		i.tell(cluster.Warning, "BudgetOverridden", "The time for the drain is up. Deleted, gracefully, the pods that could not be evicted: "+enumerate(podNames(deleted)))
	}
}

func (d *drain) refusal(pod *corev1.Pod) string {
	if a := d.attempts[pod.UID]; a != nil && a.refusal != nil {
		return a.refusal.Error()
	}
	return ""
}

func (d *drain) budgetBlocks() bool {
	for _, a := range d.attempts {
		if errors.Is(a.refusal, eviction.ErrBudget) {
			return true
		}
	}
	return false
}
