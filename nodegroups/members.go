package nodegroups

import (
	"cmp"
	"slices"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// addNodeGroups works out what Cluster Autoscaler sees of the group.
func (st *state) addNodeGroups(g *Group, d Discovery) {
	w, err := weightOf(g.Group)
	switch {
	case g.Deleting:
		g.LeftOut = "it is being deleted"
	case len(g.Zones) == 0:
		g.LeftOut = "it has no availability zone"
	case err != nil:
		g.LeftOut = err.Error()
	}
	if g.LeftOut != "" {
		st.placeholders = nil
		return
	}

	whole := &NodeGroup{ID: g.Name, Group: g.Name, Target: w.nodes(g.Desired)}
	whole.Min, whole.Max = d.bounds(g.Group, w)
	st.fitPlaceholders(g, max(0, whole.Target-g.live()))

	g.NodeGroups = []*NodeGroup{whole}
	if g.Settings.SplitZones && len(g.Zones) > 1 {
		if g.NotSplit = whyNotSplit(g.Group); g.NotSplit == "" {
			g.NodeGroups = split(g, whole, st.placeholders)
		}
	}
	for _, ng := range g.NodeGroups {
		ng.Members = members(g, ng, st.placeholders)
	}
	for _, i := range g.Pooled {
		if i.State.Warm() && !g.Suspends(cloud.ProcessLaunch) {
			whole.Warm++
		}
	}
	whole.Warm = max(0, whole.Warm-len(st.placeholders))
}

// bounds returns the group's limits in nodes. Those of --nodes cannot reach
// past the group's own: AWS would refuse the resize after the node was drained.
func (d Discovery) bounds(g cloud.Group, w weight) (lowest, highest int) {
	lowest = w.nodes(g.Min)
	highest = max(lowest, g.Max/int(w))
	named, ok := d.Named[g.Name]
	if !ok {
		return lowest, highest
	}
	return min(max(named.Min, lowest), highest), min(max(named.Max, lowest), highest)
}

// live counts the instances that fill the group's target.
func (g *Group) live() int {
	n := 0
	for _, i := range g.Instances {
		if g.counts(i) {
			n++
		}
	}
	return n
}

// fitPlaceholders drops the first placeholders, or appends new ones, until
// there are n. A new one goes in the emptiest zone, as AWS's launch will.
func (st *state) fitPlaceholders(g *Group, n int) {
	if extra := len(st.placeholders) - n; extra >= 0 {
		st.placeholders = st.placeholders[extra:]
		return
	}
	sizes := zoneSizes(g, st.placeholders)
	for len(st.placeholders) < n {
		zone := slices.MinFunc(g.Zones, func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
		sizes[zone]++
		st.placeholders = append(st.placeholders, newPlaceholder(zone, st.emptySince))
	}
}

func members(g *Group, ng *NodeGroup, placeholders []placeholder) []Member {
	var list []Member
	for _, i := range g.Instances {
		if ng.covers(i.Zone) && !i.State.Standby() && !i.State.InPool() {
			list = append(list, Member{ProviderID: i.ProviderID(), Phase: phaseOf(g, i)})
		}
	}
	for _, p := range placeholders {
		if g.Suspends(cloud.ProcessLaunch) {
			p.failure = launchSuspended
		}
		if ng.covers(p.zone) {
			list = append(list, Member{ProviderID: p.providerID(ng.ID), Phase: Creating, Failure: p.failure})
		}
	}
	return list
}

// launchSuspended is the one failure for which AWS records no activity.
var launchSuspended = &Failure{Code: LaunchSuspended, Message: "The group's Launch process is suspended."}

func phaseOf(g *Group, i cloud.Instance) Phase {
	switch {
	case !g.counts(i):
		return Deleting
	case i.State.Starting():
		return Creating
	default:
		return Running
	}
}
