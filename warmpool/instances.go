package warmpool

import (
	"context"
	"errors"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/hooks"
)

// chores is how far the work on an instance has got in its present stage. None
// of it need outlast a restart: at worst a step is repeated.
type chores struct {
	stage stage
	since time.Time

	// action is the launching hook's, while we keep it alive.
	action  cloud.Action
	release pace
	pulled  bool
	// preparedAt is when we were done with a warming instance, and letGoAt when
	// AWS was first told to carry on.
	preparedAt, letGoAt time.Time
	completed           bool

	sweep pace
	// intrudedAt is since when sweeps have been finding workloads.
	intrudedAt time.Time

	removal pace
	// lostAt is since when the instance has lacked the Node that it should have.
	lostAt   time.Time
	replaced bool
	// condemned is a stranded instance that AWS would not terminate in the pool.
	condemned bool
	// warned is set once users have been told what the instance waits for.
	warned bool
}

// syncInstance does whatever the instance's stage calls for.
func (c *controller) syncInstance(ctx context.Context, id cloud.InstanceID) (time.Duration, error) {
	v, t := c.observe(id)
	if t == nil {
		return 0, nil
	}
	ch := &t.chores
	if !runsPool(v.group) {
		left := c.expire(id, t)
		if left > 0 && v.group == nil {
			return left, nil // Being in neither list for a moment ends nothing.
		}
		c.Hooks.Drop(ch.action)
		return left, c.puller.Clear(ctx, id)
	}
	if v.state.Terminating() || ch.stage != v.Stage || !ch.since.Equal(v.Since) {
		c.Hooks.Drop(ch.action)
		*ch = chores{stage: v.Stage, since: v.Since, condemned: ch.condemned && v.node == nil}
	}
	if v.Stage == warming && v.state == cloud.WarmedPendingWait && ch.preparedAt.IsZero() {
		return c.warm(ctx, v, ch)
	}
	again, err := c.tend(ctx, v, ch)
	return again, errors.Join(err, c.puller.Clear(ctx, id))
}

// tend looks after an instance that has nothing left to prepare.
func (c *controller) tend(ctx context.Context, v view, ch *chores) (time.Duration, error) {
	switch {
	// Even one that is to be removed: AWS may refuse to terminate it while it waits.
	case v.state == cloud.PendingWait, v.state == cloud.WarmedPendingWait && v.Stage == warming:
		return c.letGo(ctx, v, ch)
	case v.going():
		return 0, nil
	case v.state == cloud.WarmedStopped:
		return c.removeNode(ctx, v, ch)
	case c.isLost(v):
		return c.replaceStranded(ctx, v, ch)
	}
	ch.lostAt = time.Time{}
	switch {
	case v.state.Warm():
		return c.sweepIfDue(ctx, v, ch)
	case v.state == cloud.InService:
		// It meets the hook again if it is put on standby and brought back.
		ch.release, ch.letGoAt, ch.completed, ch.warned = pace{}, time.Time{}, false, false
	}
	return 0, nil
}

func launchAction(v view) cloud.Action {
	return cloud.Action{Group: v.group.Name, Hook: hooks.Launching, Instance: v.id}
}
