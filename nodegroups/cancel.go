package nodegroups

import (
	"context"
	"fmt"
	"slices"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// Decrease takes up to n nodes off the target, but only ones that have no
// instance. Cluster Autoscaler may ask for more than that, and stops scaling
// altogether if it is refused.
func (f *Fleet) Decrease(ctx context.Context, id string, n int) error {
	if n <= 0 && f.Snapshot().NodeGroup(id) != nil {
		return fmt.Errorf("%w: a decrease must take away at least one node", ErrInvalid)
	}
	return f.resizeNodeGroup(ctx, id, func(ctx context.Context, r *resize) error {
		ng := f.Snapshot().NodeGroup(id)
		if ng == nil {
			return fmt.Errorf("%w: %q", ErrUnknownGroup, id)
		}
		unfilled := ng.placeholders()
		_, err := r.cancel(ctx, unfilled[:min(n, len(unfilled))])
		return err
	})
}

// cancel takes those of the placeholders that are still unfilled off the
// target. It reports whether the group's minimum kept it from taking any.
func (r *resize) cancel(ctx context.Context, providerIDs []string) (atMinimum bool, err error) {
	s, err := r.size()
	if err != nil {
		return false, err
	}
	serials := map[string]bool{}
	for _, id := range providerIDs {
		serials[serialOf(id)] = true
	}
	unfilled := min(r.markCancelled(serials), s.target-s.live)
	n := min(unfilled, s.target-s.min)
	if n <= 0 {
		return unfilled > 0, nil
	}

	err = r.setDesired(ctx, r.plan(bySetting, s, s.target-n), s)
	if err == nil {
		r.countRemovals("cancelled", n)
	}
	if cloud.IsInDoubt(err) {
		r.renumber(serials)
	}
	return false, err
}

// markCancelled puts the placeholders first in line, so that they are the ones
// to go when the target falls. It returns how many of them exist.
func (r *resize) markCancelled(serials map[string]bool) int {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	var named, others []placeholder
	for _, p := range r.state.placeholders {
		if serials[p.serial] {
			named = append(named, p)
		} else {
			others = append(others, p)
		}
	}
	r.state.placeholders = slices.Concat(named, others)
	return len(named)
}

// renumber gives the placeholders new ids after a write that may have landed,
// so that a repeat of the call finds nothing to cancel.
func (r *resize) renumber(serials map[string]bool) {
	r.fleet.update(r.state, func() {
		for i, p := range r.state.placeholders {
			if serials[p.serial] {
				r.state.placeholders[i].serial = newSerial()
			}
		}
	})
}
