package nodegroups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// Discovery says which groups are ours: those with all of Tags, and those in Named.
type Discovery struct {
	// Tags maps a key to its value, or to "" for any value.
	Tags  map[string]string
	Named map[string]Bounds
}

// Bounds narrow a group's minimum and maximum size, in nodes.
type Bounds struct{ Min, Max int }

// ParseDiscovery reads the values of --node-group-auto-discovery and --nodes.
func ParseDiscovery(auto, nodes []string) (Discovery, error) {
	if len(auto)+len(nodes) == 0 {
		return Discovery{}, errors.New("no groups are selected: pass --node-group-auto-discovery=asg:tag=KEY or --nodes=MIN:MAX:NAME")
	}
	d := Discovery{Tags: map[string]string{}, Named: map[string]Bounds{}}
	for _, spec := range auto {
		if err := d.addTags(spec); err != nil {
			return Discovery{}, fmt.Errorf("--node-group-auto-discovery=%q: %w", spec, err)
		}
	}
	for _, spec := range nodes {
		if err := d.addNamed(spec); err != nil {
			return Discovery{}, fmt.Errorf("--nodes=%q: %w", spec, err)
		}
	}
	return d, nil
}

func (d Discovery) addTags(spec string) error {
	kind, list, _ := strings.Cut(spec, "=")
	if !strings.EqualFold(strings.Join(strings.Fields(kind), ""), "asg:tag") {
		return errors.New("write it as asg:tag=KEY[=VALUE], with commas between tags")
	}
	for tag := range strings.SplitSeq(strings.TrimRight(list, ", \t\r\n"), ",") {
		key, value, _ := strings.Cut(tag, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if key == "" {
			return errors.New("a tag has no key; write it as asg:tag=KEY[=VALUE], with commas between tags")
		}
		if other := d.Tags[key]; other != "" && value != "" && other != value {
			return fmt.Errorf("a group must have all the tags, and none can have %s=%s and %[1]s=%[3]s; keep one", key, other, value)
		}
		d.Tags[key] = max(value, d.Tags[key]) // A value beats "any value".
	}
	return nil
}

func (d Discovery) addNamed(spec string) error {
	parts := strings.SplitN(spec, ":", 3)
	if len(parts) != 3 || strings.TrimSpace(parts[2]) == "" {
		return errors.New("write it as MIN:MAX:NAME")
	}
	lowest, minErr := strconv.Atoi(strings.TrimSpace(parts[0]))
	highest, maxErr := strconv.Atoi(strings.TrimSpace(parts[1]))
	if minErr != nil || maxErr != nil || lowest < 0 || highest < lowest {
		return errors.New("MIN and MAX must be whole numbers, with 0 <= MIN <= MAX")
	}
	name, bounds := strings.TrimSpace(parts[2]), Bounds{lowest, highest}
	if other, seen := d.Named[name]; seen && other != bounds {
		return errors.New("that group is named twice with different sizes; keep one")
	}
	d.Named[name] = bounds
	return nil
}

func (d Discovery) matches(g cloud.Group) bool {
	if _, named := d.Named[g.Name]; named {
		return true
	}
	for key, want := range d.Tags {
		if got, ok := g.Tags[key]; !ok || (want != "" && got != want) {
			return false
		}
	}
	return len(d.Tags) > 0
}

// list returns our groups. A listing by tag can skip a group when its pages
// shift, so any of known that it lacks is asked for by name before it counts as gone.
func (d Discovery) list(ctx context.Context, aws *cloud.Client, known []string) (map[string]cloud.Group, error) {
	found := map[string]cloud.Group{}
	keep := func(groups []cloud.Group, err error) error {
		for _, g := range groups {
			if d.matches(g) {
				found[g.Name] = g
			}
		}
		return err
	}
	if len(d.Tags) > 0 {
		if err := keep(aws.GroupsByTags(ctx, d.Tags)); err != nil {
			return nil, err
		}
	}
	missing := slices.DeleteFunc(slices.AppendSeq(slices.Clone(known), maps.Keys(d.Named)), func(name string) bool {
		_, ok := found[name]
		return ok
	})
	slices.Sort(missing)
	if err := keep(aws.GroupsByName(ctx, slices.Compact(missing)...)); err != nil {
		return nil, err
	}
	return found, nil
}
