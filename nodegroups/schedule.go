package nodegroups

import (
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

const (
	// pollEvery is the pace for groups in motion.
	pollEvery = time.Second
	// sweepEvery lets a change that others make be seen within ten seconds.
	sweepEvery = 9 * time.Second
	// motionLasts is how long after its last change an unsettled group is still
	// polled every second. A shortage of capacity can last for days.
	motionLasts = 5 * time.Minute
	watchFor    = 10 * time.Second
	deniedFor   = time.Minute

	// A pool at rest is read every restingPoolEvery, or less often if there are
	// so many that the reads would come closer together than restingPoolGap.
	restingPoolEvery = 3 * time.Minute
	restingPoolGap   = 1250 * time.Millisecond
)

// schedule says when a group's three kinds of read, and its settling, are next due.
type schedule struct {
	groupPoll, poolPoll, failurePoll, settling job
	changedAt, watchedUntil                    time.Time
}

// job is work that recurs and never overlaps itself.
type job struct {
	running bool
	// wanted makes the job due ahead of its pace.
	wanted    bool
	startedAt time.Time
	deniedAt  time.Time
}

// start begins the job if it is due, and reports whether it has.
func (j *job) start(now time.Time, every time.Duration) bool {
	if j.running || now.Sub(j.deniedAt) < deniedFor {
		return false
	}
	// Ticks come a little early as well as late.
	if !j.wanted && now.Sub(j.startedAt) < every-pollEvery/4 {
		return false
	}
	*j = job{running: true, startedAt: now}
	return true
}

// finish ends the job. One that IAM denies is not worth trying every second.
func (j *job) finish(err error) {
	j.running = false
	if cloud.IsDenied(err) {
		j.deniedAt = time.Now()
	}
}

// pace returns how often to read something that is, or is not, at rest.
func (st *state) pace(now time.Time, unsettled bool, resting time.Duration) time.Duration {
	switch {
	case now.Before(st.watchedUntil), unsettled && now.Sub(st.changedAt) < motionLasts:
		return pollEvery
	case unsettled:
		return sweepEvery
	default:
		return resting
	}
}

// groupInMotion reports whether the group needs more than the sweep.
func (st *state) groupInMotion(now time.Time) bool {
	unsettled := len(st.placeholders)+len(st.crossings) > 0 || slices.ContainsFunc(st.reading.Instances, inTransit) ||
		(st.view != nil && st.view.hasSurplus())
	return st.revision != "" || st.pace(now, unsettled, sweepEvery) == pollEvery
}

func (st *state) poolPace(now time.Time, pools int) time.Duration {
	unsettled := st.poolAt.IsZero() || slices.ContainsFunc(st.pool, inTransit) ||
		len(st.pool) != st.reading.WarmPoolSize || len(st.intent.Leaving) > 0
	resting := max(restingPoolEvery, time.Duration(pools)*restingPoolGap)
	if len(st.pool) != st.poolTarget() {
		// AWS is about to add or remove one, or cannot.
		resting = min(resting, max(sweepEvery, now.Sub(st.changedAt)/2))
	}
	return st.pace(now, unsettled, resting)
}

func (st *state) poolTarget() int { return st.reading.WarmPoolTarget(st.reading.Desired) }

func (g *Group) hasSurplus() bool {
	return len(g.NodeGroups) == 1 && g.live() > g.NodeGroups[0].Target
}

func inTransit(i cloud.Instance) bool { return !i.State.Settled() }
