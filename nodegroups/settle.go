package nodegroups

import (
	"context"
	"errors"
	"fmt"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/pause"
	"github.com/warmscaler/warmscaler/internal/records"
)

// Settle runs the fleet until every recorded resize is finished or undone and
// our scale-in protection is off. It stands in for Load and Run.
func (f *Fleet) Settle(ctx context.Context) error {
	if err := f.Load(ctx); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		f.Run(running)
	}()
	defer func() {
		stop()
		<-stopped
	}()
	for len(f.intents.All()) > 0 && !f.cfg.Cloud.DryRun() {
		if err := pause.For(ctx, retryEvery); err != nil {
			return fmt.Errorf("%d groups are still in the middle of a resize: %w", len(f.intents.All()), err)
		}
	}
	return nil
}

// settle takes a group's recorded resize a step towards its end. Every replica
// does so after each poll, whichever of them began it.
func (f *Fleet) settle(ctx context.Context, st *state) {
	var err error
	defer f.update(st, func() { st.settling.finish(err) })
	if f.cfg.Cloud.DryRun() {
		return
	}
	select {
	case st.turn <- struct{}{}:
		defer func() { <-st.turn }()
	default:
		return
	}
	step, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()

	r, err := f.begin(step, st)
	if err == nil && r.intent.Pending == nil && r.revision != "" {
		err = r.settle(step)
		if r.locked {
			r.release(step)
		}
	}
	if !errors.Is(err, ErrBusy) && !errors.Is(err, records.ErrConflict) {
		f.warn(ctx, st.name, err, "Cannot finish a resize yet")
	}
}

func (r *resize) settle(ctx context.Context) error {
	if err := r.settleDepartures(ctx); err != nil {
		return err
	}
	i := &r.intent
	if i.Guard.Up {
		if s, err := r.size(); err == nil && r.hasNewSurplus(s) {
			return r.keepSurplus(ctx, s)
		}
		if len(i.outstanding()) > 0 || r.reading.mayPredate(i.WrittenAt) {
			return nil
		}
		return r.liftGuard(ctx)
	}
	if !r.locked && len(i.Leaving)+len(i.Guard.Protected)+len(i.Guard.Exposed) == 0 && i.outdatedBy(r.reading) {
		return r.fleet.intents.Delete(ctx, r.state.name, r.revision)
	}
	return nil
}

// hasNewSurplus reports whether our write has left the group with more
// instances than its target: one was launched after we read it.
func (r *resize) hasNewSurplus(s size) bool {
	i, desired := r.intent, r.intent.apply(r.reading).Desired
	ourWriteStands := !i.WrittenAt.IsZero() && i.Least <= desired && desired <= i.Desired
	return ourWriteStands && s.live > s.target+i.Guard.Slack && s.target < s.max
}

// keepSurplus raises the target to cover the instances that we did not know of.
// Left to AWS, one might be running pods by the time it was taken.
func (r *resize) keepSurplus(ctx context.Context, s size) error {
	nodes := min(s.live-r.intent.Guard.Slack, s.max)
	if err := r.setDesired(ctx, r.plan(bySetting, s, nodes), s); err != nil {
		return err
	}
	r.fleet.cfg.Events.Group(r.state.name, cluster.Normal, "LaunchKept",
		fmt.Sprintf("Raised the target from %d to %d to keep what AWS launched during a resize", s.target, nodes))
	return nil
}
