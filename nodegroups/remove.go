package nodegroups

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// remove takes instances off the target: into the warm pool where it can, and
// otherwise for good.
func (r *resize) remove(ctx context.Context, ids []cloud.InstanceID) error {
	ids, err := r.returnToPool(ctx, ids)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(ids, cloud.MaxTerminateBatch) {
		if err := r.terminate(ctx, batch); err != nil {
			return err
		}
		r.countRemovals("terminated", len(batch))
	}
	return nil
}

// terminate prefers the one call that terminates and decrements. That call
// cannot be repeated, so where it fails with its effect unknown, the same end
// is reached in steps that can.
func (r *resize) terminate(ctx context.Context, ids []cloud.InstanceID) error {
	s, err := r.size()
	if err != nil {
		return err
	}
	// AWS does not say how much a weighted instance's termination subtracts.
	if s.weight == 1 {
		w := r.planRemoval(byDecrement, s, ids)
		err := r.guarded(ctx, w, s, func() error { return r.aws.TerminateAndDecrement(ctx, r.state.name, ids) })
		switch {
		case errors.Is(err, cloud.ErrNoSuchInstance):
			r.markGone(ids[0])
			return nil
		case len(ids) > 1 && cloud.IsInvalid(err):
			// Nor does it say that a refused batch is refused as a whole.
			r.intent.Pending = w
		case !cloud.IsInDoubt(err):
			return err
		}
		if r.confirm(ctx) {
			return nil
		}
		r.log.WithError(err).Warn("Terminating instances one by one")
	}
	if err := r.setDesired(ctx, r.planRemoval(bySetting, s, ids), s); err != nil {
		return err
	}
	r.terminateSurplus(ctx, ids)
	return nil
}

func (r *resize) planRemoval(m method, s size, ids []cloud.InstanceID) *write {
	w := r.plan(m, s, s.target-len(ids))
	w.Victims = make(victims, len(ids))
	for _, id := range ids {
		w.Victims[id] = r.asked[id]
	}
	return w
}

// confirm commits the pending write if a new reading shows it.
func (r *resize) confirm(ctx context.Context) bool {
	groups, err := r.aws.GroupsByName(ctx, r.state.name)
	if err != nil || len(groups) == 0 || !r.intent.Pending.shownBy(reading{Group: groups[0]}) {
		return false
	}
	r.intent.commit(time.Now())
	r.show()
	return true
}

// terminateSurplus terminates instances that are already off the target. One
// that AWS refuses is tried again when the resize settles.
func (r *resize) terminateSurplus(ctx context.Context, ids []cloud.InstanceID) {
	errs := make([]error, len(ids))
	var calls errgroup.Group
	calls.SetLimit(cloud.MaxTerminateBatch)
	for i, id := range ids {
		calls.Go(func() error {
			errs[i] = r.aws.Terminate(ctx, r.state.name, id)
			return nil
		})
	}
	_ = calls.Wait() // The errors are in errs.

	for i, id := range ids {
		if errs[i] == nil || errors.Is(errs[i], cloud.ErrNoSuchInstance) {
			r.markGone(id)
			continue
		}
		r.log.WithError(errs[i]).WithField("instance", id).Warn("Cannot terminate an instance yet")
		d := r.intent.Leaving[id]
		d.TerminateAt, d.ToPool = time.Now().Add(staleFor), false
		r.intent.Leaving[id] = d
	}
}

func (r *resize) countRemovals(how string, n int) {
	if !r.aws.DryRun() {
		r.fleet.metrics.removals.WithLabelValues(how).Add(float64(n))
	}
}
