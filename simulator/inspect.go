package simulator

import (
	"maps"
	"slices"
)

// GroupState is a group at one moment.
type GroupState struct {
	Group
	Members    []Instance // as DescribeAutoScalingGroups lists them, oldest first
	Warm       []Instance // as DescribeWarmPool lists them, oldest first
	Refreshing bool
}

// IDs returns, oldest first, the members and then the pool instances that are
// in one of the states.
func (s GroupState) IDs(states ...State) []string {
	var ids []string
	for _, in := range slices.Concat(s.Members, s.Warm) {
		if slices.Contains(states, in.State) {
			ids = append(ids, in.ID)
		}
	}
	return ids
}

// Group returns the present state of a group. Inspection is never stale.
func (a *AWS) Group(name string) GroupState {
	a.lock()
	defer a.unlock()
	g := mustFind(a.groups, "group", name)
	s := a.present(g)
	return GroupState{Group: s.Group, Members: s.listed(false), Warm: s.listed(true), Refreshing: g.refreshUpTo != ""}
}

// GroupNames returns the names of the groups, sorted.
func (a *AWS) GroupNames() []string {
	a.lock()
	defer a.unlock()
	return slices.Sorted(maps.Keys(a.groups))
}

// Instance returns the present state of an instance, which may be terminated.
func (a *AWS) Instance(id string) Instance {
	a.lock()
	defer a.unlock()
	return mustFind(a.instances, "instance", id).Instance
}

// Instances returns every instance that there has been, oldest first.
func (a *AWS) Instances() []Instance {
	a.lock()
	defer a.unlock()
	return convert(a.launched, func(in *instance) Instance { return in.Instance })
}

// Changes returns a counter that moves whenever a group or an instance changes.
func (a *AWS) Changes() uint64 {
	a.lock()
	defer a.unlock()
	return a.changes
}

// Departures returns each time that an instance began to leave, in order.
func (a *AWS) Departures() []Departure {
	a.lock()
	defer a.unlock()
	return slices.Clone(a.departures)
}

// HookActions returns every lifecycle action, open or ended, in order of starting.
func (a *AWS) HookActions() []HookAction {
	a.lock()
	defer a.unlock()
	return convert(a.actions, func(act *action) HookAction { return act.HookAction })
}

// Activities returns a group's scaling activities, oldest first.
func (a *AWS) Activities(name string) []Activity {
	a.lock()
	defer a.unlock()
	return convert(mustFind(a.groups, "group", name).activities, func(activity *Activity) Activity { return *activity })
}
