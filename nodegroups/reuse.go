package nodegroups

import (
	"context"
	"errors"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/records"
)

// scaleInTimeout is how long AWS gets to take an instance back into the pool.
// Users report that it can take over a minute to react.
const scaleInTimeout = 2 * time.Minute

// returnToPool sends instances back to the warm pool, and returns those that
// must be terminated instead. No call moves a named instance there: the way is
// to lower desired capacity when it is the only one that AWS may take.
func (r *resize) returnToPool(ctx context.Context, ids []cloud.InstanceID) (rest []cloud.InstanceID, err error) {
	g := r.group()
	if g.WarmPool == nil || !g.WarmPool.Reuse || g.WarmPool.Deleting {
		return ids, nil
	}
	s, err := r.size()
	if err != nil {
		return nil, err
	}
	objections := map[cloud.InstanceID]string{}
	var returning []cloud.InstanceID
	for _, id := range ids {
		if objection := r.objection(g, s, id, len(returning)); objection != "" {
			objections[id] = objection
		} else {
			returning = append(returning, id)
		}
	}

	if len(returning) > 0 {
		err = r.setDesired(ctx, r.planRemoval(byScaleIn, s, returning), s)
		switch {
		case err == nil:
			r.countRemovals("returned", len(returning))
		case cloud.IsInDoubt(err), errors.Is(err, records.ErrConflict):
			return nil, err
		default:
			for _, id := range returning {
				objections[id] = err.Error()
			}
		}
	}
	for _, id := range ids {
		if objection, ok := objections[id]; ok {
			r.announceNoReuse(id, objection)
			rest = append(rest, id)
		}
	}
	return rest, nil
}

// objection says why lowering desired capacity might not put this very instance
// in the pool, after the given number of others.
func (r *resize) objection(g *Group, s size, id cloud.InstanceID, others int) string {
	instance, _ := find(g.Instances, id)
	switch {
	case g.Suspends(cloud.ProcessTerminate):
		return "the group's Terminate process is suspended"
	case instance.State != cloud.InService || r.fleet.cfg.Nodes.OfInstance(id) == nil:
		return "it is not a working node"
	case s.live != s.target:
		return "the group is not at its desired capacity, so AWS might take another instance or none"
	case g.hasStartingInstance():
		return "another instance is still starting, and AWS might take that one"
	case r.poolRoom(g, s.weight.capacity(s.target-others-1)) <= others:
		return "the pool is full"
	case r.fleet.cfg.Reuse != nil:
		return r.fleet.cfg.Reuse(g, id)
	default:
		return ""
	}
}

func (g *Group) hasStartingInstance() bool {
	for _, i := range g.Instances {
		if g.counts(i) && i.State != cloud.InService {
			return true
		}
	}
	return false
}

// poolRoom returns how many instances the pool takes if desired capacity falls
// to the given value. That raises the pool's target, unless its minimum sets it.
func (r *resize) poolRoom(g *Group, desired int) int {
	taken := len(r.intent.outstanding())
	for _, i := range g.Pooled {
		if !i.State.Terminating() {
			taken++
		}
	}
	return g.WarmPoolTarget(desired) - min(taken, g.WarmPoolTarget(g.Desired))
}

func (r *resize) announceNoReuse(id cloud.InstanceID, why string) {
	r.fleet.cfg.Events.Group(r.state.name, cluster.Normal, "NotReused",
		"Terminating "+string(id)+" instead of returning it to the warm pool: "+why)
}
