package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// guard is the scale-in protection that we have changed for the moment.
type guard struct {
	// Up is set from before the first change until all are put back.
	Up bool `json:"up,omitempty"`
	// Protected holds the instances whose protection is ours. It outlasts the
	// guard, because a stale reading would pass that protection off as the user's.
	Protected []cloud.InstanceID `json:"protected,omitempty"`
	// Complete is set while all of Protected are known to be protected.
	Complete bool `json:"complete,omitempty"`
	// Exposed holds the victims from which we took the user's protection.
	Exposed []cloud.InstanceID `json:"exposed,omitempty"`
	// Slack is the surplus, in nodes, that the group had before we wrote.
	Slack    int       `json:"slack,omitempty"`
	LiftedAt time.Time `json:"liftedAt,omitzero"`
}

// setDesired makes w with SetDesiredCapacity, under a guard that leaves AWS
// nothing in service to take but w's victims.
func (r *resize) setDesired(ctx context.Context, w *write, s size) error {
	lowering := w.To < w.From
	if blocker := r.unprotectable(w); lowering && blocker != "" {
		return fmt.Errorf("%w: instance %s has a Node but cannot be protected until it is in service", ErrBusy, blocker)
	}
	before := r.intent.clone().Guard
	protect, expose := r.planGuard(w)
	r.intent.Guard.Slack = max(0, s.live-len(w.Victims)-s.weight.nodes(w.To))

	return r.attempt(ctx, w, func() error {
		err := r.setProtection(ctx, protect, true)
		r.intent.Guard.Complete = err == nil
		if err == nil {
			err = r.setProtection(ctx, expose, false)
		}
		if cloud.IsDenied(err) && !r.intent.Guard.Complete {
			// Nothing was changed, and lifting it would be denied too.
			r.intent.Guard.Protected, r.intent.Guard.Exposed = before.Protected, before.Exposed
		}
		switch {
		case cloud.IsDenied(err) && !lowering:
			// A rise needs the guard only if another writer is at work this very
			// moment. Never scaling up would be the surer harm.
			r.log.WithError(err).Warn("Scaling up without scale-in protection")
		case err != nil:
			// Not %w: the protection may be in doubt, but the write was never sent.
			return errors.New("protect the group's instances: " + err.Error())
		}
		return r.aws.SetDesiredCapacity(ctx, r.state.name, w.To)
	})
}

// unprotectable returns an instance that may be busy and is not in service, if
// there is one besides w's victims.
func (r *resize) unprotectable(w *write) cloud.InstanceID {
	g := r.intent.apply(r.reading)
	for _, i := range g.Instances {
		_, victim := w.Victims[i.ID]
		if !victim && g.counts(i) && i.State != cloud.InService && r.fleet.cfg.Nodes.OfInstance(i.ID) != nil {
			return i.ID
		}
	}
	return ""
}

// planGuard returns the protection to put on and to take off, and notes it in
// the intent so that it can be undone whether or not we get that far.
func (r *resize) planGuard(w *write) (protect, expose []cloud.InstanceID) {
	g := &r.intent.Guard
	ours := map[cloud.InstanceID]bool{}
	for _, id := range g.Protected {
		ours[id] = true
	}
	for _, i := range r.reading.Instances {
		_, victim := w.Victims[i.ID]
		d, leaving := r.intent.Leaving[i.ID]
		switch {
		case i.State != cloud.InService, leaving && (!d.gone() || !d.ToPool):
		case victim && ours[i.ID]:
			expose = append(expose, i.ID)
		case victim && i.Protected:
			expose = append(expose, i.ID)
			g.Exposed = append(g.Exposed, i.ID)
		case victim:
		case ours[i.ID] && (!g.Complete || !i.Protected), slices.Contains(g.Exposed, i.ID):
			protect = append(protect, i.ID)
		case !ours[i.ID] && !i.Protected:
			protect = append(protect, i.ID)
			g.Protected = append(g.Protected, i.ID)
		}
	}
	g.Up, g.Complete = true, g.Complete && len(protect)+len(expose) == 0
	return protect, expose
}

// liftGuard puts protection back as the user had it.
func (r *resize) liftGuard(ctx context.Context) error {
	g := &r.intent.Guard
	g.Complete = false
	if err := r.save(ctx); err != nil {
		return err
	}
	if err := errors.Join(
		r.setProtection(ctx, r.protectable(g.Protected), false),
		r.setProtection(ctx, r.protectable(g.Exposed), true),
	); err != nil {
		return err
	}
	*g = guard{Protected: g.Protected, LiftedAt: time.Now()}
	return nil
}

func (r *resize) protectable(ids []cloud.InstanceID) []cloud.InstanceID {
	return slices.DeleteFunc(slices.Clone(ids), func(id cloud.InstanceID) bool {
		i, listed := find(r.reading.Instances, id)
		return !listed || i.State.Terminating()
	})
}

func (r *resize) setProtection(ctx context.Context, ids []cloud.InstanceID, protected bool) error {
	var calls errgroup.Group
	for batch := range slices.Chunk(ids, cloud.MaxProtectBatch) {
		calls.Go(func() error { return r.setBatchProtection(ctx, batch, protected) })
	}
	return calls.Wait()
}

// setBatchProtection passes over instances that have left service since the
// reading. One of those voids a call, so it halves the batch to find them.
func (r *resize) setBatchProtection(ctx context.Context, ids []cloud.InstanceID, protected bool) error {
	err := r.aws.SetProtection(ctx, r.state.name, ids, protected)
	switch {
	case !errors.Is(err, cloud.ErrNotInService):
		return err
	case len(ids) == 1:
		return nil
	default:
		half := len(ids) / 2
		return errors.Join(r.setBatchProtection(ctx, ids[:half], protected), r.setBatchProtection(ctx, ids[half:], protected))
	}
}
