package nodegroups

import (
	"maps"
	"slices"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// whyNotSplit names what keeps a group from being grown zone by zone, if anything.
func whyNotSplit(g cloud.Group) string {
	switch {
	case g.WarmPool != nil:
		return "LaunchInstances does not serve groups with a warm pool"
	case g.Launch.Configuration != "":
		return "LaunchInstances does not serve launch configurations; move to a launch template"
	case g.Launch.Market == cloud.SpotAndOnDemand:
		return "LaunchInstances does not serve a mix of Spot and On-Demand"
	case !g.Suspends(cloud.ProcessAZRebalance):
		return "AZRebalance would move its instances to other zones; suspend that process"
	default:
		return ""
	}
}

// split divides a group by zone. Each part may use all the room that the
// whole has left, and the resize checks the whole again.
func split(g *Group, whole *NodeGroup, placeholders []placeholder) []*NodeGroup {
	sizes := zoneSizes(g, placeholders)
	var parts []*NodeGroup
	for _, zone := range slices.Sorted(maps.Keys(sizes)) {
		size := sizes[zone]
		part := &NodeGroup{
			// No group's name holds a colon.
			ID:     g.Name + ":" + zone,
			Group:  g.Name,
			Zone:   zone,
			Target: size,
			Min:    max(0, size-max(0, whole.Target-whole.Min)),
			Max:    size,
		}
		// A zone that was taken off the group can only shrink.
		if slices.Contains(g.Zones, zone) {
			part.Max += max(0, whole.Max-whole.Target)
		}
		parts = append(parts, part)
	}
	return parts
}

// zoneSizes counts instances and placeholders in each of the group's zones,
// and in any other that still has some.
func zoneSizes(g *Group, placeholders []placeholder) map[string]int {
	sizes := map[string]int{}
	for _, zone := range g.Zones {
		sizes[zone] = 0
	}
	for _, i := range g.Instances {
		if g.counts(i) {
			sizes[i.Zone]++
		}
	}
	for _, p := range placeholders {
		sizes[p.zone]++
	}
	return sizes
}
