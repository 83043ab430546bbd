package termination

import (
	"context"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// longestProbeGap is below the shortest timeout that a hook can have, so that
// no action begins and ends between two probes.
const longestProbeGap = 20 * time.Second

// hold tracks the terminating hook's action on an instance.
type hold struct {
	action cloud.Action
	// state is the one in which the probes began.
	state    cloud.LifecycleState
	probeAt  time.Time
	probeGap time.Duration
	// released is set once we have completed an action. renewedAt is when
	// another was found since: the instance came back and leaves again.
	released  bool
	renewedAt time.Time
}

func (i *instance) hook() cloud.Hook {
	if i.group == nil {
		return cloud.Hook{}
	}
	return i.cfg.Hooks.TerminatingHook(i.group)
}

// trackHold finds out whether our hook holds the instance. The listed state
// cannot tell: it lags, and is the same under any hook.
func (i *instance) trackHold(ctx context.Context) error {
	backInService := i.departing(returning) && i.inService()
	if i.group == nil || i.stray || !i.settings.Enabled || (!i.held && !waits(i.state) && !backInService) {
		i.setHeld(false)
		i.hold = hold{released: i.hold.released && i.departure != nil}
		return nil
	}
	h := &i.hold
	action := cloud.Action{Group: i.groupName, Hook: i.hook().Name, Instance: i.id}
	if action != h.action {
		i.setHeld(false)
	}
	if action != h.action || i.state != h.state {
		*h = hold{action: action, state: i.state, released: h.released}
		// Only a terminating hook holds an instance here. Should it not be ours,
		// the release will show that, and we have saved a call.
		if waits(i.state) && i.state.Terminating() && !h.released {
			i.setHeld(true)
		}
	}
	if i.held && waits(i.state) {
		return nil
	}
	if time.Now().Before(h.probeAt) {
		i.wakeAt(h.probeAt)
		return nil
	}
	return i.probe(ctx)
}

func (i *instance) probe(ctx context.Context) error {
	held, err := i.cfg.Hooks.Holds(ctx, i.hold.action)
	i.probeLater()
	if err != nil {
		return err
	}
	if i.held && !held && i.departure != nil {
		i.noteLost()
	}
	if held && i.hold.released {
		i.hold.released, i.hold.renewedAt = false, stamp()
	}
	i.setHeld(held)
	return nil
}

func (i *instance) noteLost() {
	i.metrics.ended(lost, i.departure)
	i.tell(cluster.Warning, "HoldLost", "AWS let the instance go before warmscaler had released it. Another hook may have ended with ABANDON, or ours timed out or is missing")
}

func (i *instance) probeLater() {
	i.hold.probeGap = doubled(i.hold.probeGap, longestProbeGap)
	i.hold.probeAt = time.Now().Add(i.hold.probeGap)
	i.wakeAt(i.hold.probeAt)
}

func (i *instance) setHeld(held bool) {
	switch {
	case held && !i.held:
		i.metrics.holds.Inc()
	case !held && i.held:
		i.metrics.holds.Dec()
		i.cfg.Hooks.Drop(i.hold.action)
	}
	i.held = held
}

// release completes the action, and says why once it has.
func (i *instance) release(ctx context.Context, how outcome, why string) error {
	completed, err := i.cfg.Hooks.Complete(ctx, i.hold.action)
	if err != nil {
		return err
	}
	i.setHeld(false)
	if completed {
		i.hold.released, i.hold.probeGap = true, 2*time.Second
		i.metrics.ended(how, i.departure)
		i.tell(how.severity(), how.reason(), "Released the instance after "+time.Since(i.departure.Since).Round(time.Second).String()+": "+why)
	} else if how == dead && i.drain.told != "" && !i.drain.done {
		i.noteLost()
	}
	// The action may not have begun yet, or the next may be on its way.
	i.probeLater()
	return nil
}
