package nodegroups

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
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
		r.fleet.metrics.removals.WithLabelValues("terminated").Add(float64(len(batch)))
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
		err := r.attempt(ctx, w, func() error { return r.aws.TerminateAndDecrement(ctx, r.state.name, ids) })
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
	w.Victims = make(map[cloud.InstanceID]drainMark, len(ids))
	for _, id := range ids {
		w.Victims[id] = r.drainMark(id)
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

// noteDepartures takes in the instances that the reading shows to have gone,
// and forgets those that have come back: they are members again.
func (r *resize) noteDepartures() {
	for id, d := range r.intent.Leaving {
		switch i, listed := find(r.reading.Instances, id); {
		case d.cameBack(i):
			r.markGone(id)
			delete(r.intent.Leaving, id)
		case !d.gone() && (!listed || !i.State.Counts()):
			r.markGone(id)
		default:
			continue
		}
		r.sawDepartures = true
	}
}

func (r *resize) markGone(id cloud.InstanceID) {
	r.intent.Leaving[id] = departure{Since: time.Now(), ToPool: r.intent.Leaving[id].ToPool}
	// If it ever comes back, AWS sets its protection afresh.
	g, isID := &r.intent.Guard, func(other cloud.InstanceID) bool { return other == id }
	g.Protected, g.Exposed = slices.DeleteFunc(g.Protected, isID), slices.DeleteFunc(g.Exposed, isID)
}

// outstanding returns the instances that are off the target but have yet to go.
func (i intent) outstanding() []cloud.InstanceID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(i.Leaving)), func(id cloud.InstanceID) bool { return i.Leaving[id].gone() })
}

// drainMark identifies one drain of one Node by Cluster Autoscaler. It changes
// if the drain is called off, or if the instance leaves and comes back. It is
// empty if there is no Node.
type drainMark string

func (r *resize) drainMark(id cloud.InstanceID) drainMark {
	node := r.fleet.cfg.Nodes.OfInstance(id)
	if node == nil {
		return ""
	}
	taint, _ := cluster.Taint(node, cluster.ToBeDeletedTaint)
	return drainMark(string(node.UID) + "/" + taint.Value)
}

// isBackAtWork reports whether the instance takes pods again since it bore the
// mark. Our own controllers change a leaving Node's marks too, but cordon it.
func (r *resize) isBackAtWork(id cloud.InstanceID, mark drainMark) bool {
	node := r.fleet.cfg.Nodes.OfInstance(id)
	return node != nil && !node.Spec.Unschedulable && r.drainMark(id) != mark
}
