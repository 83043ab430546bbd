package warmpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/settings"
)

const (
	// evictFor is how long pods that will not leave keep an instance out of the pool.
	evictFor = 2 * time.Minute
	// warnAfter is how long a wait may last before users are told its cause.
	warnAfter = time.Minute
)

// warm holds a new instance until there is nothing more to gain by it. User
// data that is cut short never runs again.
func (c *controller) warm(ctx context.Context, v view, ch *chores) (time.Duration, error) {
	now, s := time.Now(), v.group.Settings.WarmPool
	ch.action = launchAction(v)
	c.Hooks.Expect(ch.action, lastCall(v, s).Add(warnAfter))
	nextSweep, sweepErr := c.sweepIfDue(ctx, v, ch)
	booting, pulling := bootedBy(v, s).Sub(now), c.pull(ctx, v, ch)
	if left := lastCall(v, s).Sub(now); left > 0 {
		if again := sooner(booting, pulling); again > 0 {
			return sooner(again, nextSweep, left), sweepErr
		}
		if c.startsFail(v.group.Name) {
			return sooner(secondLookAfter, nextSweep, left), sweepErr
		}
		// The last look before the instance is stopped under whatever it runs.
		if err := c.sweep(ctx, v, ch); err != nil || (!ch.intrudedAt.IsZero() && now.Sub(ch.intrudedAt) < evictFor) {
			return 2 * time.Second, err
		}
	}
	ch.preparedAt = now
	c.reportWarmed(v)
	again, err := c.letGo(ctx, v, ch)
	return again, errors.Join(err, c.puller.Clear(ctx, v.id))
}

// bootedBy returns the time from which the instance is taken to have booted:
// once its Node has settled, or has had its time to get ready.
func bootedBy(v view, s settings.WarmPool) time.Time {
	deadline := v.Since.Add(s.RegisterTimeout)
	if v.node == nil || !cluster.IsReady(v.node) {
		return deadline
	}
	// The time is the kubelet's, whose clock may be anywhere.
	readyAt := cluster.Condition(v.node, corev1.NodeReady).LastTransitionTime.Time
	if readyAt.After(deadline) {
		readyAt = deadline
	}
	if settled := readyAt.Add(s.SettleTime); settled.After(deadline) || !awaitsGPU(v.node) {
		return settled
	}
	return deadline
}

// lastCall is when the hold ends whatever has gone wrong.
func lastCall(v view, s settings.WarmPool) time.Time {
	return v.Since.Add(s.RegisterTimeout + max(s.SettleTime, s.PrePullTimeout) + evictFor)
}

// letGo completes our launching hook, and says so if the instance still waits.
func (c *controller) letGo(ctx context.Context, v view, ch *chores) (again time.Duration, err error) {
	if !ch.completed && ch.release.due() {
		complete := func() (err error) {
			ch.completed, err = c.Hooks.Complete(ctx, launchAction(v))
			return err
		}
		if v.state == cloud.PendingWait {
			err = complete()
		} else {
			err = c.inTurn(ctx, complete)
		}
		if err == nil {
			ch.letGoAt = cmp.Or(ch.letGoAt, time.Now())
		}
		if ch.completed {
			c.noteRelease(v)
		}
	}
	if !ch.completed {
		again = ch.release.wait() // The action can lag the listed state.
	}
	if ch.letGoAt.IsZero() || ch.warned || v.node == nil || !cluster.IsReady(v.node) {
		return again, err
	}
	if left := warnAfter - time.Since(ch.letGoAt); left > 0 {
		return sooner(again, left), err
	}
	ch.warned = true
	c.Events.Node(v.node, cluster.Warning, "HeldByAnotherHook", fmt.Sprintf(
		"The Node is Ready, but a launching hook that is not warmscaler's keeps instance %s of group %s in %s. "+
			"Whoever owns it must complete it on the way out of the pool as well as on the way in", v.id, v.group.Name, v.state))
	return again, err
}

// inTurn makes a warming instance's call to AWS.
func (c *controller) inTurn(ctx context.Context, call func() error) error {
	select {
	case c.warmingSlots <- struct{}{}:
		defer func() { <-c.warmingSlots }()
		return call()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *controller) reportWarmed(v view) {
	timeout := v.group.Settings.WarmPool.RegisterTimeout
	switch {
	case v.node == nil && c.Traits(v.group.Name).BootGate:
		c.Metrics.warmed.WithLabelValues("no_node").Inc()
	case v.node == nil:
		c.Metrics.warmed.WithLabelValues("no_node").Inc()
		c.Events.Group(v.group.Name, cluster.Warning, "WarmedWithoutNode", fmt.Sprintf(
			"Instance %s enters the pool with no images, as no Node registered within %s. If it boots slowly, raise the tag %sregister-timeout",
			v.id, timeout, settings.Prefix))
	case !cluster.IsReady(v.node):
		c.Metrics.warmed.WithLabelValues("not_ready").Inc()
		c.Events.Node(v.node, cluster.Warning, "WarmedUnready", fmt.Sprintf("Instance %s enters the pool of %s although its Node is not Ready after %s", v.id, v.group.Name, timeout))
	default:
		c.Metrics.warmed.WithLabelValues("ready").Inc()
		c.Events.Node(v.node, cluster.Normal, "Warmed", fmt.Sprintf("Instance %s enters the pool of %s", v.id, v.group.Name))
	}
}
