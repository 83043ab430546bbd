package simulator

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const maxNamesPerCall = 50

func checkCount(what string, names []string, most int) error {
	if len(names) > most {
		return invalid("The number of %s that may be passed in is limited to %d", what, most)
	}
	return nil
}

// named returns those of the names that are known, or all that are if there are no names.
func named[T any](known map[string]T, names []string) []string {
	if len(names) == 0 {
		return slices.Collect(maps.Keys(known))
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		_, ok := known[name]
		return !ok
	})
}

func (a *AWS) describeGroups(q query) (any, error) {
	names, filters := q.members("AutoScalingGroupNames"), q.filters("Filters.member", "Values.member")
	if err := checkCount("group names", names, max(maxNamesPerCall, q.number("MaxRecords", 0))); err != nil {
		return nil, err
	}
	for _, f := range filters {
		if f.name != "tag-key" && f.name != "tag-value" && !strings.HasPrefix(f.name, "tag:") {
			return nil, invalid("Filter name %s is not valid.", f.name)
		}
	}
	view := a.reader()
	var found []*snapshot
	for _, name := range named(a.groups, names) {
		s := view(a.groups[name])
		if !slices.ContainsFunc(filters, func(f filter) bool { return !f.admitsTags(s.Tags) }) {
			found = append(found, s)
		}
	}
	page, token, err := paginate(a, q, maxRecords(50, 100), found, func(s *snapshot) string { return s.Name })
	if err != nil {
		return nil, err
	}
	groups, err := a.renderGroups(page, q.Get("IncludeInstances") != "false")
	return struct {
		AutoScalingGroups renderedXML
		NextToken         string `xml:",omitempty"`
	}{groups, token}, err
}

type renderedXML struct {
	Content []byte `xml:",innerxml"`
}

// renderGroups marshals each snapshot only once, which keeps polling thousands of idle groups cheap.
func (a *AWS) renderGroups(page []*snapshot, withInstances bool) (renderedXML, error) {
	parts := make([][]byte, len(page))
	for i, s := range page {
		if s.rendered[withInstances] == nil {
			rendered, err := xml.Marshal(a.groupXML(s, withInstances))
			if err != nil {
				return renderedXML{}, fmt.Errorf("render group %s: %w", s.Name, err)
			}
			s.rendered[withInstances] = rendered
		}
		parts[i] = s.rendered[withInstances]
	}
	return renderedXML{slices.Concat(parts...)}, nil
}

func (f filter) admitsTags(tags map[string]string) bool {
	wantedKey, byKey := strings.CutPrefix(f.name, "tag:")
	for key, value := range tags {
		if f.name == "tag-key" {
			value = key
		}
		if (!byKey || key == wantedKey) && slices.Contains(f.values, value) {
			return true
		}
	}
	return false
}

func (a *AWS) describeGroupInstances(q query) (any, error) {
	ids := q.members("InstanceIds")
	if err := checkCount("instance ids", ids, maxNamesPerCall); err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(a.readInstances(ids), func(in *Instance) bool { return !in.Listed })
	page, token, err := paginate(a, q, maxRecords(50, 50), found, func(in *Instance) string { return in.ID })
	return struct {
		Instances []memberXML `xml:"AutoScalingInstances>member"`
		NextToken string      `xml:",omitempty"`
	}{convert(page, func(in *Instance) memberXML {
		member := newMemberXML(*in)
		member.AutoScalingGroupName, member.HealthStatus = in.Group, strings.ToUpper(member.HealthStatus)
		member.ProtectedFromScaleIn = &in.Protected
		return member
	}), token}, err
}

func (a *AWS) describeWarmPool(g *group, q query) (any, error) {
	s := a.reader()(g)
	page, token, err := paginate(a, q, maxRecords(50, 50), s.listed(true), func(in Instance) string { return in.ID })
	return struct {
		WarmPoolConfiguration *poolXML
		Instances             []memberXML `xml:"Instances>member"`
		NextToken             string      `xml:",omitempty"`
	}{newPoolXML(s.Pool), convert(page, newMemberXML), token}, err
}

func (a *AWS) describeHooks(g *group, q query) (any, error) {
	names := q.members("LifecycleHookNames")
	hooks := slices.DeleteFunc(slices.Clone(a.reader()(g).Hooks), func(h Hook) bool { return !among(names, h.Name) })
	return struct {
		Hooks []hookXML `xml:"LifecycleHooks>member"`
	}{convert(hooks, func(h Hook) hookXML { return newHookXML(g.Name, h) })}, nil
}

func (a *AWS) describeLaunchConfigurations(q query) (any, error) {
	names := q.members("LaunchConfigurationNames")
	if err := checkCount("launch configuration names", names, maxNamesPerCall); err != nil {
		return nil, err
	}
	page, token, err := paginate(a, q, maxRecords(50, 100), named(a.configurations, names), itself)
	return struct {
		Configurations []configurationXML `xml:"LaunchConfigurations>member"`
		NextToken      string             `xml:",omitempty"`
	}{convert(page, func(name string) configurationXML { return newConfigurationXML(name, a.configurations[name]) }), token}, err
}

func (a *AWS) describeActivities(q query) (any, error) {
	wanted, err := activityTest(q)
	if err != nil {
		return nil, err
	}
	view := a.reader()
	var found []*Activity
	for _, name := range named(a.groups, q.Values["AutoScalingGroupName"]) {
		for _, activity := range view(a.groups[name]).activities {
			if wanted(activity) {
				found = append(found, activity)
			}
		}
	}
	page, token, err := paginate(a, q, maxRecords(100, 100), found, activityOrder)
	return struct {
		Activities []*activityXML `xml:"Activities>member"`
		NextToken  string         `xml:",omitempty"`
	}{convert(page, newActivityXML), token}, err
}

// activityOrder is a key that puts unfinished activities first, and then the newest.
func activityOrder(activity *Activity) string {
	key := []byte("0" + activity.ID)
	if activity.End.IsZero() {
		key[0] = '1'
	}
	for i := range key {
		key[i] = ^key[i]
	}
	return string(key)
}

// activityTest returns the test that a call's ids and filters make.
func activityTest(q query) (func(*Activity) bool, error) {
	ids := q.members("ActivityIds")
	var statuses []string
	bounds := map[string]time.Time{}
	for _, f := range q.filters("Filters.member", "Values.member") {
		switch f.name {
		case "Status":
			if !q.Has("AutoScalingGroupName") {
				return nil, invalid("The Status filter can only be used with AutoScalingGroupName.")
			}
			statuses = f.values
		case "StartTimeLowerBound", "StartTimeUpperBound":
			bound, err := time.Parse(time.RFC3339, strings.Join(f.values, ","))
			if err != nil {
				return nil, invalid("The filter %s needs one ISO 8601 timestamp with a time zone.", f.name)
			}
			bounds[f.name] = bound
		default:
			return nil, invalid("Filter name %s is not valid.", f.name)
		}
	}
	earliest, latest := bounds["StartTimeLowerBound"], bounds["StartTimeUpperBound"]
	return func(activity *Activity) bool {
		start := activity.Start.Truncate(time.Millisecond)
		return among(ids, activity.ID) && among(statuses, activity.Status) &&
			!start.Before(earliest) && (latest.IsZero() || !start.After(latest))
	}, checkCount("activity ids", ids, maxNamesPerCall)
}
