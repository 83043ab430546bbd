package warmpool

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	// leastPatience keeps a short register timeout, set to fill a pool quickly, from
	// costing every instance that leaves it.
	leastPatience = 2 * time.Minute
	// secondLookAfter paces the checks on an instance that only seemed stranded.
	secondLookAfter = time.Minute
	// brokenAfter is how many warm starts must fail in a row for the pool to be at fault.
	brokenAfter = 2
)

// patience is how long the Node of an instance from the pool gets to come back.
func patience(g *nodegroups.Group) time.Duration {
	return max(g.Settings.WarmPool.RegisterTimeout, leastPatience)
}

// isLost reports whether the instance should have a working Node by now, and
// has none. One that never had a Node in the pool is left to Cluster
// Autoscaler, like a cold launch.
func (c *controller) isLost(v view) bool {
	switch {
	case v.Node == "":
		return false
	case v.Stage == joining:
		return isUseless(v.node)
	default:
		// Its kubelet lives on, and will not register again, unless a boot gate sees to that.
		return v.Stage == resting && v.state.Warm() && v.node == nil && !c.Traits(v.group.Name).BootGate
	}
}

// isUseless is true only of a Node that can have no workload.
func isUseless(node *corev1.Node) bool {
	return node == nil || (isFenced(node) && !cluster.IsReady(node))
}

// replaceStranded terminates an instance whose Node has stayed away for too
// long. AWS then starts another, from the pool or cold.
func (c *controller) replaceStranded(ctx context.Context, v view, ch *chores) (time.Duration, error) {
	ch.lostAt = cmp.Or(ch.lostAt, time.Now())
	if ch.replaced || (ch.condemned && v.Stage == resting) {
		return 0, nil
	}
	if left := patience(v.group) - time.Since(ch.lostAt); left > 0 && !ch.condemned {
		return left, nil
	}
	// A stalled watch looks just the same.
	node, err := c.Client.CoreV1().Nodes().Get(ctx, v.Node, metav1.GetOptions{})
	if err == nil && !isUseless(node) {
		return secondLookAfter, nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, fmt.Errorf("confirm that Node %s has gone: %w", v.Node, err)
	}
	fresh, err := c.Lookups.Membership(ctx, v.id)
	if err != nil || fresh.State != v.state {
		return secondLookAfter, err
	}
	return 0, c.replace(ctx, v, ch)
}

func (c *controller) replace(ctx context.Context, v view, ch *chores) error {
	err := c.Fleet.Replace(ctx, v.id)
	if cloud.IsInvalid(err) && v.Stage == resting {
		// AWS does not document whether a pool instance can be terminated by name.
		ch.condemned = true
		c.Events.Group(v.group.Name, cluster.Warning, "StrandedInPool", fmt.Sprintf(
			"Node %s has been deleted, and the kubelet of pool instance %s will not register again. It will be replaced as soon as it is started", v.Node, v.id))
		return nil
	}
	if err != nil {
		return fmt.Errorf("replace a stranded instance: %w", err)
	}
	ch.replaced = true
	c.Metrics.replacement.Inc()
	c.Events.Group(v.group.Name, cluster.Warning, "StrandedInstanceReplaced", fmt.Sprintf(
		"Terminated instance %s (%s): its Node %s has not come back", v.id, v.state, v.Node))
	if v.Stage == joining && c.noteFailedStart(v.group.Name) == brokenAfter {
		c.Events.Group(v.group.Name, cluster.Warning, "WarmStartsFail",
			"Instances from the pool do not rejoin the cluster. New ones are kept out of it for as long as may be, so that AWS launches cold. "+
				"Check that the kubelet starts on every boot")
	}
	return nil
}

func (c *controller) noteFailedStart(group string) (inARow int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failedStarts[group]++
	return c.failedStarts[group]
}

// startsFail reports whether the pool's instances are no use. AWS would go on
// replacing each with another from the pool, which it refills in time.
func (c *controller) startsFail(group string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failedStarts[group] >= brokenAfter
}
