package nodegroups

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/records"
	"github.com/warmscaler/warmscaler/internal/settings"
)

// reading is one answer of AWS about a group. It is no newer than at, the
// moment of asking, and may be up to staleFor older.
type reading struct {
	cloud.Group
	at time.Time
}

// state is the mutable side of one group. Fleet.mu guards it.
type state struct {
	name string
	// discovered is false for a group known only from a resize that is left to settle.
	discovered bool

	reading   reading
	settings  settings.Group
	firstAt   time.Time
	crossings crossings
	pool      []cloud.Instance
	poolAt    time.Time

	// intent is newer than the stored record if saving it has failed.
	intent   intent
	revision records.Revision

	placeholders []placeholder
	// emptySince dates the placeholders that the next render adds.
	emptySince  time.Time
	lastFailure *Failure

	view *Group
	schedule

	// turn holds a token while a resize runs, so that one runs at a time.
	turn      chan struct{}
	deletions []*deletion
}

func newState(group string) *state {
	return &state{name: group, crossings: crossings{}, turn: make(chan struct{}, 1)}
}

// failuresMatterFor is how far back a new process looks for the cause of a shortfall.
const failuresMatterFor = 2 * time.Minute

// observe takes in a reading, unless a later one has overtaken it.
func (st *state) observe(r reading, file settings.File) {
	old := st.reading
	if r.at.Before(old.at) {
		return
	}
	if old.at.IsZero() {
		st.firstAt, st.emptySince = r.at, r.at.Add(-failuresMatterFor)
	} else {
		st.emptySince = old.at.Add(-pollEvery)
		r.Instances = st.crossings.hold(r)
		if reflect.DeepEqual(old.Group, r.Group) {
			st.reading.at = r.at
			return
		}
		st.crossings.note(old, r, st.firstAt, st.intent.Leaving)
	}
	if old.at.IsZero() || !maps.Equal(old.Tags, r.Tags) {
		st.settings = file.For(st.name, r.Tags)
	}
	st.reading, st.changedAt, st.poolPoll.wanted = r, r.at, true
}

func (st *state) observePool(pool []cloud.Instance, at time.Time) {
	if !slices.Equal(st.pool, pool) {
		st.changedAt = at
	}
	st.pool, st.poolAt = pool, at
}

// observeFailure pins a new failure on the placeholders that were waiting when
// it happened, and reports whether there were any.
func (st *state) observeFailure(launch cloud.FailedLaunch) bool {
	if launch.At.IsZero() || (st.lastFailure != nil && !launch.At.After(st.lastFailure.At)) {
		return false
	}
	st.lastFailure = newFailure(launch.Message, launch.At)
	pinned := false
	for i, p := range st.placeholders {
		// The second allows for AWS's clock.
		if launch.At.Add(time.Second).After(p.since) {
			st.placeholders[i].failure, pinned = st.lastFailure, true
		}
	}
	return pinned
}

// adopt takes in the stored intent. A deleted one is kept for as long as our
// own reading is too old to do without it.
func (st *state) adopt(record records.Record[intent]) {
	switch {
	case record.Revision == "" && st.intent.outdatedBy(st.reading):
		st.intent = intent{}
	case record.Revision != "" && record.Revision != st.revision:
		st.intent = record.Value
	}
	st.revision = record.Revision
}

// render rebuilds the group's entry in the snapshot and reports whether it differs.
func (st *state) render(d Discovery) bool {
	var g *Group
	if st.discovered {
		g = st.intent.apply(st.reading)
		g.Settings, g.LastFailure = st.settings, st.lastFailure
		st.addPool(g)
		st.addNodeGroups(g, d)
	}
	if reflect.DeepEqual(g, st.view) {
		return false
	}
	st.view = g
	return true
}

// addPool settles an instance that both lists hold in favour of the later one.
func (st *state) addPool(g *Group) {
	if !st.hasPool() {
		g.PoolKnown = true
		return
	}
	g.Pooled, g.PoolKnown = st.pool, !st.poolAt.IsZero()
	if st.poolAt.After(st.reading.at) {
		g.Instances = without(g.Instances, g.Pooled)
	} else {
		g.Pooled = without(g.Pooled, g.Instances)
	}
}

func (st *state) hasPool() bool { return st.reading.WarmPool != nil || st.reading.WarmPoolSize > 0 }

func without(instances, others []cloud.Instance) []cloud.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i cloud.Instance) bool {
		_, found := find(others, i.ID)
		return found
	})
}

// withInstance returns a sorted copy that holds i, in place of any older entry.
func withInstance(sorted []cloud.Instance, i cloud.Instance) []cloud.Instance {
	instances := append(without(sorted, []cloud.Instance{i}), i)
	slices.SortFunc(instances, func(a, b cloud.Instance) int { return cmp.Compare(a.ID, b.ID) })
	return instances
}
