package nodegroups

import (
	"errors"
	"fmt"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// weight is the capacity that one instance of a group counts for.
type weight int

// nodes converts capacity, rounding up: AWS overshoots rather than fall short.
func (w weight) nodes(capacity int) int { return (capacity + int(w) - 1) / int(w) }

func (w weight) capacity(nodes int) int { return nodes * int(w) }

// weightOf returns the weight that all of a group's instances share. If they
// differ, no desired capacity means "one more node".
func weightOf(g cloud.Group) (weight, error) {
	shared := 0
	for _, o := range g.Launch.Overrides {
		w, err := overrideWeight(g.CapacityType, o)
		if err != nil {
			return 0, err
		}
		if shared != 0 && w != shared {
			return 0, fmt.Errorf("its instance types count for different capacities (%d and %d); give them one weight, or a group each", shared, w)
		}
		shared = w
	}
	if shared == 0 && g.CapacityType != cloud.Units {
		return 0, errSizedInResources(g.CapacityType)
	}
	shared = max(shared, 1)
	for _, i := range g.Instances {
		if i.State.Counts() && i.Weight != 0 && i.Weight != shared {
			return 0, fmt.Errorf("instance %s counts for %d but new ones count for %d; replace it", i.ID, i.Weight, shared)
		}
	}
	return weight(shared), nil
}

func overrideWeight(unit cloud.CapacityType, o cloud.Override) (int, error) {
	var size cloud.Range
	switch unit {
	case cloud.Units:
		return max(o.Weight, 1), nil
	case cloud.VCPUs:
		size = o.Requirements.VCPUs
	case cloud.MemoryMiB:
		size = o.Requirements.MemoryMiB
	}
	if size.Min == 0 || size.Min != size.Max {
		return 0, errSizedInResources(unit)
	}
	return size.Min, nil
}

func errSizedInResources(unit cloud.CapacityType) error {
	return errors.New("it is sized in " + string(unit) + " and its instances may differ in that; make the requirement's minimum and maximum equal, or size it in units")
}
