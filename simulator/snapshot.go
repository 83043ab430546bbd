package simulator

import (
	"slices"
	"strings"
	"time"
)

// snapshot is an unchanging copy of a group, from which reads are answered.
type snapshot struct {
	Group
	created    time.Time
	instances  []Instance // in order of id
	activities []*Activity
	rendered   map[bool][]byte // its XML, by whether that has the instances
}

type pastState struct {
	since time.Time
	state *snapshot
}

// touch notes that a group or one of its instances has changed.
func (a *AWS) touch(g *group) {
	a.changes++
	g.current = nil
	if !g.pending {
		g.pending = true
		a.changed = append(a.changed, g)
	}
}

func (a *AWS) present(g *group) *snapshot {
	if g.current == nil {
		g.current = &snapshot{
			Group:      g.Group,
			created:    g.created,
			instances:  convert(g.instances, func(in *instance) Instance { return in.Instance }),
			activities: slices.Clone(g.activities),
			rendered:   map[bool][]byte{},
		}
	}
	return g.current
}

// recordHistory keeps the states that a stale read could still return.
func (a *AWS) recordHistory() {
	horizon := a.now.Add(-a.switches.StaleReads)
	for _, g := range a.changed {
		g.pending = false
		if a.switches.StaleReads == 0 {
			g.history = nil
			continue
		}
		g.history = append(g.history, pastState{a.now, a.present(g)})
		for len(g.history) > 1 && !g.history[1].since.After(horizon) {
			g.history = g.history[1:]
		}
	}
	a.changed = a.changed[:0]
}

// reader picks the moment that one read answers from, and returns its view of
// a group. A group's first recorded state stands for all earlier time.
func (a *AWS) reader() func(*group) *snapshot {
	if a.switches.StaleReads == 0 {
		return a.present
	}
	a.recordHistory()
	moment := a.now.Add(-time.Duration(a.random.Int64N(int64(a.switches.StaleReads))))
	return func(g *group) *snapshot {
		if len(g.history) == 0 {
			return a.present(g)
		}
		i := len(g.history) - 1
		for i > 0 && g.history[i].since.After(moment) {
			i--
		}
		return g.history[i].state
	}
}

// listed returns what Auto Scaling lists in the pool, or in the group itself.
func (s *snapshot) listed(warm bool) []Instance {
	var found []Instance
	for i := range s.instances {
		if in := &s.instances[i]; in.Listed && in.State.Warmed() == warm {
			found = append(found, *in)
		}
	}
	return found
}

// readInstances returns the instances with these ids, or all if there are none,
// as one read sees them. It leaves out those that the read does not know.
func (a *AWS) readInstances(ids []string) []*Instance {
	if len(ids) == 0 {
		ids = convert(a.launched, func(in *instance) string { return in.ID })
	}
	view := a.reader()
	var found []*Instance
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		in := a.instances[id]
		if in == nil {
			continue
		}
		seen := view(in.group).instances
		if i, ok := slices.BinarySearchFunc(seen, id, func(x Instance, id string) int { return strings.Compare(x.ID, id) }); ok {
			found = append(found, &seen[i])
		}
	}
	return found
}
