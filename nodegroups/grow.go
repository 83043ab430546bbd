package nodegroups

import (
	"context"
	"fmt"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// Increase adds delta nodes to what the node group's target is now, whoever
// set it last.
func (f *Fleet) Increase(ctx context.Context, id string, delta int) error {
	ng := f.Snapshot().NodeGroup(id)
	if ng == nil {
		return fmt.Errorf("%w: %q", ErrUnknownGroup, id)
	}
	if delta <= 0 {
		return fmt.Errorf("%w: an increase must be positive, not %d", ErrInvalid, delta)
	}
	return f.resizeNodeGroup(ctx, id, func(ctx context.Context, r *resize) error {
		s, err := r.size()
		switch {
		case err != nil:
			return err
		case s.target+delta > s.max:
			return fmt.Errorf("%w: %d nodes and %d more would pass the group's maximum of %d", ErrInvalid, s.target, delta, s.max)
		case ng.Zone != "":
			return r.launch(ctx, s, ng.Zone, delta)
		default:
			return r.setDesired(ctx, r.plan(bySetting, s, s.target+delta), s)
		}
	})
}

// launch grows one zone. AWS adds to desired capacity itself, so nothing can be
// overwritten and no guard is needed.
func (r *resize) launch(ctx context.Context, s size, zone string, nodes int) error {
	for done := 0; done < nodes; {
		batch := min(nodes-done, cloud.MaxLaunchBatch)
		w := r.plan(byLaunch, s, s.target+done+batch)
		var (
			instances []cloud.Instance
			shortfall string
		)
		err := r.attempt(ctx, w, func() (err error) {
			instances, shortfall, err = r.aws.LaunchInZone(ctx, r.state.name, zone, s.weight.capacity(batch))
			if err == nil {
				w.To = w.From + s.weight.capacity(len(instances))
			}
			for _, i := range instances {
				r.intent.Launched = append(r.intent.Launched, launched{ID: i.ID, Zone: zone, At: time.Now()})
			}
			return err
		})
		if err != nil || r.aws.DryRun() {
			return err
		}
		if done += len(instances); len(instances) < batch {
			failure := newFailure(shortfall, time.Now())
			r.fleet.announceFailure(r.state.name, failure)
			return fmt.Errorf("%w: %d of %d instances started in %s: %s: %s", ErrLaunchFailed, done, nodes, zone, failure.Code, failure.Message)
		}
	}
	return nil
}
