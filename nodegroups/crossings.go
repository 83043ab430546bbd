package nodegroups

import (
	"maps"
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// crossings holds the instances that were seen to launch, enter service or
// leave a moment ago. A later reading can be staler than an earlier one. If it
// hid an arrival the guard would miss it, and if it revived a leaver we would
// see a surplus that is not there.
type crossings map[cloud.InstanceID]crossing

type crossing struct {
	// instance is as last listed. Its ID is empty if it is no longer listed.
	instance cloud.Instance
	at       time.Time
}

// hold returns the reading's instances with no recent crossing undone.
func (c crossings) hold(r reading) []cloud.Instance {
	maps.DeleteFunc(c, func(_ cloud.InstanceID, x crossing) bool { return !r.mayPredate(x.at) })
	instances := r.Instances
	for id, x := range c {
		i, listed := find(instances, id)
		arrived := x.instance.ID != "" && x.instance.State.Counts()
		switch {
		case arrived && (!listed || (i.State.Starting() && x.instance.State == cloud.InService)):
			instances = withInstance(instances, x.instance)
		case arrived:
		case i.State.Starting():
			delete(c, id) // It has been to the pool and is coming back.
		case i.State == cloud.InService && x.instance.ID == "":
			instances = without(instances, []cloud.Instance{i})
		case i.State == cloud.InService:
			instances = withInstance(instances, x.instance)
		}
	}
	return instances
}

// note records the crossings between two readings. An instance that we have
// removed is no arrival, even if this process has not seen it before. Nor is
// one that vanishes soon after the first reading a leaver: it may be a recent arrival.
func (c crossings) note(old, r reading, firstAt time.Time, removed map[cloud.InstanceID]departure) {
	for _, i := range slices.Concat(old.Instances, r.Instances) {
		before, known := find(old.Instances, i.ID)
		now, listed := find(r.Instances, i.ID)
		_, ours := removed[i.ID]
		arrived := (!known && now.State.Starting()) || (before.State != cloud.InService && now.State == cloud.InService)
		left := before.State.Counts() && known && (now.State.Terminating() || (!listed && !r.mayPredate(firstAt)))
		if (arrived && !ours) || left {
			c[i.ID] = crossing{now, r.at}
		}
	}
}

// crossedLately reports whether the reading may show the instance as it does
// only because we hold it so.
func (r *resize) crossedLately(id cloud.InstanceID) bool {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	_, crossed := r.state.crossings[id]
	return crossed
}
