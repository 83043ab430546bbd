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
	// Protected holds the instances whose protection is ours, and Exposed the
	// victims from which we took the user's. Both outlast the guard, because a
	// stale reading would pass our change off as the user's.
	Protected []cloud.InstanceID `json:"protected,omitempty"`
	Exposed   []cloud.InstanceID `json:"exposed,omitempty"`
	// Complete is set while all of Protected are known to be protected.
	Complete bool `json:"complete,omitempty"`
	// Slack is the surplus, in nodes, that the group had before the guard went up.
	Slack    int       `json:"slack,omitempty"`
	LiftedAt time.Time `json:"liftedAt,omitzero"`
}

// setDesired makes w with SetDesiredCapacity.
func (r *resize) setDesired(ctx context.Context, w *write, s size) error {
	return r.guarded(ctx, w, s, func() error { return r.aws.SetDesiredCapacity(ctx, r.state.name, w.To) })
}

// guarded makes w under a guard that leaves AWS nothing in service to take but
// w's victims. Even a termination by name needs one: if AWS has just replaced
// the victim, the decrement leaves a surplus.
func (r *resize) guarded(ctx context.Context, w *write, s size, call func() error) error {
	// The other writes need the guard only if someone else is at work this very
	// moment. Never making them would be the surer harm.
	essential := w.To < w.From && w.Method != byDecrement
	if blocker := r.unprotectable(w); essential && blocker != "" {
		return fmt.Errorf("%w: instance %s has a Node but cannot be protected until it is in service", ErrBusy, blocker)
	}
	g, before := &r.intent.Guard, r.intent.clone().Guard
	protect, expose := r.planGuard(w)
	// A surplus that has appeared under the guard may be of our own making.
	if surplus := r.oldSurplus(w, s); !before.Up || surplus < g.Slack {
		g.Slack = surplus
	}

	return r.attempt(ctx, w, func() error {
		err := r.setProtection(ctx, protect, true)
		g.Complete = err == nil && len(expose) == 0
		if err == nil {
			err = r.setProtection(ctx, expose, false)
		} else if cloud.IsDenied(err) {
			// Nothing was changed, and lifting it would be denied too.
			g.Protected, g.Exposed = before.Protected, before.Exposed
		}
		switch {
		case cloud.IsDenied(err) && !essential:
			r.log.WithError(err).Warn("Resizing without scale-in protection")
		case cloud.IsDenied(err) && !cloud.IsInDoubt(err):
			return err
		case err != nil:
			// Not %w: what AWS said of the protection says nothing of the write, which was never sent.
			return errors.New("protect the group's instances: " + err.Error())
		}
		if err := r.fleet.checkDrained(w.Victims); err != nil {
			return err
		}
		return call()
	})
}

// oldSurplus returns how many nodes too many w leaves for certain. A recent
// arrival is none: a stale reading may lack the rise that launched it.
func (r *resize) oldSurplus(w *write, s size) int {
	surplus := s.live - len(w.Victims) - s.weight.nodes(w.To)
	for _, i := range r.reading.Instances {
		if surplus > 0 && i.State.Counts() && r.crossedLately(i.ID) {
			surplus--
		}
	}
	return max(0, surplus)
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
		exposed := slices.Contains(g.Exposed, i.ID)
		switch {
		case i.State != cloud.InService, leaving && (!d.gone() || !d.ToPool):
		case victim && w.Method == byDecrement: // Protection does not stop it.
		case victim && (ours[i.ID] || exposed):
			expose = append(expose, i.ID)
		case victim && i.Protected:
			expose = append(expose, i.ID)
			g.Exposed = append(g.Exposed, i.ID)
		case victim:
		case ours[i.ID] && (!g.Complete || !i.Protected || leaving), exposed:
			protect = append(protect, i.ID)
		case !ours[i.ID] && !i.Protected:
			protect = append(protect, i.ID)
			g.Protected = append(g.Protected, i.ID)
		}
	}
	g.Up, g.Complete = true, g.Complete && len(protect)+len(expose) == 0
	return protect, expose
}

// noteGone is for an instance that has left service. If it comes back, AWS gives
// it the group's setting, which a lift must not change. Where the lift would
// restore that very setting the entry stays: we may have changed it again since.
func (g *guard) noteGone(id cloud.InstanceID, protectsNew bool) {
	list := &g.Exposed
	if protectsNew {
		list = &g.Protected
	}
	*list = slices.DeleteFunc(*list, func(other cloud.InstanceID) bool { return other == id })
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
	*g = guard{Protected: g.Protected, Exposed: g.Exposed, LiftedAt: time.Now()}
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
