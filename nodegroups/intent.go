package nodegroups

import (
	"maps"
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

const (
	intentKind    = "resize"
	intentVersion = 1

	// staleFor is how far we let AWS's answers lag behind its state. AWS
	// documents no bound.
	staleFor = 10 * time.Second
)

// intent is the record of a group's recent resizes. It is the lock between
// replicas, the correction to stale readings, and the list of what to put back.
// It exists from just before a resize until all of that is over.
type intent struct {
	// Owner is the replica that is writing to AWS, until Expires at the latest.
	// With no owner, Expires is when the last one let go.
	Owner   string    `json:"owner,omitempty"`
	Expires time.Time `json:"expires"`
	// Pending is a write whose outcome is not known.
	Pending *write `json:"pending,omitempty"`

	// Desired is what the last write, at WrittenAt, left. Superseded holds the
	// values that our writes replaced, and when.
	Desired    int               `json:"desired"`
	WrittenAt  time.Time         `json:"writtenAt,omitzero"`
	Superseded map[int]time.Time `json:"superseded,omitempty"`
	// Least is the least that our writes alone can have left. It is below Desired
	// if a decrement was reckoned from a value that we may have overwritten.
	Least int `json:"least"`

	Leaving  map[cloud.InstanceID]departure `json:"leaving,omitempty"`
	Launched []launched                     `json:"launched,omitempty"`

	Guard guard `json:"guard,omitzero"`
}

// write is one change of desired capacity.
type write struct {
	Method  method  `json:"method"`
	From    int     `json:"from"`
	To      int     `json:"to"`
	Victims victims `json:"victims,omitempty"`
}

// method is how a write is made, and so what becomes of its victims.
type method string

const (
	// byDecrement terminates the victims and lowers capacity in one call.
	byDecrement method = "decrement"
	// byLaunch launches in a zone and raises capacity in one call.
	byLaunch method = "launch"
	// bySetting sets capacity. Victims are then terminated by name.
	bySetting method = "set"
	// byScaleIn sets capacity and leaves the victims to AWS, which is the only
	// way back into a warm pool.
	byScaleIn method = "scale-in"
)

// departure is an instance that the target no longer counts.
type departure struct {
	// Since is when it was taken off the target or, once gone, when it went.
	Since time.Time `json:"since"`
	// TerminateAt is when to terminate it by name. It is zero once it has gone.
	TerminateAt time.Time `json:"terminateAt,omitzero"`
	ToPool      bool      `json:"toPool,omitempty"`
	Mark        drainMark `json:"mark,omitempty"`
}

func (d departure) gone() bool { return d.TerminateAt.IsZero() }

// cameBack reports whether the instance has been to the pool and is starting again.
func (d departure) cameBack(i cloud.Instance) bool { return d.ToPool && i.State.Starting() }

// launched is an instance that readings may not list yet.
type launched struct {
	ID   cloud.InstanceID `json:"id"`
	Zone string           `json:"zone"`
	At   time.Time        `json:"at"`
}

// mayPredate reports whether the reading may be from before the given moment.
func (r reading) mayPredate(t time.Time) bool { return r.at.Before(t.Add(staleFor)) }

// apply returns the group as it is after our writes.
func (i intent) apply(r reading) *Group {
	g := &Group{Group: r.Group}
	// While a reading may be stale, only a rise to a value that we have not
	// just left is certain to be news.
	replacedAt, replaced := i.Superseded[r.Desired]
	if r.at.Before(i.WrittenAt) || (r.mayPredate(i.WrittenAt) && r.Desired < i.Desired) || (replaced && r.mayPredate(replacedAt)) {
		g.Desired = i.Desired
	}
	for id, d := range i.Leaving {
		if instance, listed := find(r.Instances, id); listed && !d.cameBack(instance) && (!d.gone() || r.mayPredate(d.Since)) {
			if g.Leaving == nil {
				g.Leaving = map[cloud.InstanceID]bool{}
			}
			g.Leaving[id] = true
		}
	}
	for _, l := range i.Launched {
		if _, listed := find(g.Instances, l.ID); !listed && r.mayPredate(l.At) && i.Leaving[l.ID].Since.IsZero() {
			g.Instances = withInstance(g.Instances, cloud.Instance{ID: l.ID, Zone: l.Zone, State: cloud.Pending})
		}
	}
	return g
}

// outdatedBy reports whether the reading is certain to show all our writes.
func (i intent) outdatedBy(r reading) bool {
	for _, d := range i.Leaving {
		if r.mayPredate(d.Since) {
			return false
		}
	}
	return !r.mayPredate(i.WrittenAt)
}

// commit records that the pending write has taken effect.
func (i *intent) commit(now time.Time) {
	w := i.Pending
	if w.Method == byDecrement && now.Sub(i.WrittenAt) < staleFor {
		i.Least = min(i.Least, w.From) - (w.From - w.To)
	} else {
		i.Least = w.To
	}
	i.Pending, i.Desired, i.WrittenAt = nil, w.To, now
	i.Superseded[w.From] = now
	delete(i.Superseded, w.To)
	for id, mark := range w.Victims {
		d := departure{Since: now, Mark: mark}
		switch w.Method {
		case bySetting:
			d.TerminateAt = now
		case byScaleIn:
			d.TerminateAt, d.ToPool = now.Add(scaleInTimeout), true
		case byDecrement, byLaunch:
		}
		i.Leaving[id] = d
	}
}

// resolve settles a pending write if the reading shows that it landed, or is
// late enough to show that it did not.
func (i *intent) resolve(r reading, now time.Time) {
	switch {
	case i.Pending == nil:
	case i.Pending.shownBy(r):
		i.commit(now)
	case !r.mayPredate(i.Expires):
		i.Pending = nil
	}
}

func (w *write) shownBy(r reading) bool {
	if w.Method != byDecrement {
		return r.Desired == w.To
	}
	for id := range w.Victims {
		if instance, listed := find(r.Instances, id); listed && instance.State.Counts() {
			return false
		}
	}
	// A victim that someone else terminated has not been subtracted.
	return r.Desired <= w.To || r.Desired > w.From
}

// forget drops the corrections that no reading from now on can need.
func (i *intent) forget(r reading) {
	maps.DeleteFunc(i.Superseded, func(_ int, at time.Time) bool { return !r.mayPredate(at) })
	maps.DeleteFunc(i.Leaving, func(_ cloud.InstanceID, d departure) bool { return d.gone() && !r.mayPredate(d.Since) })
	i.Launched = slices.DeleteFunc(i.Launched, func(l launched) bool { return !r.mayPredate(l.At) })
	if !i.Guard.Up && !r.mayPredate(i.Guard.LiftedAt) {
		i.Guard = guard{}
	}
}

// clone returns a copy that is safe to change, with no nil maps.
func (i intent) clone() intent {
	if i.Pending != nil {
		i.Pending = new(*i.Pending)
	}
	i.Superseded = cloneMap(i.Superseded)
	i.Leaving = cloneMap(i.Leaving)
	i.Launched = slices.Clone(i.Launched)
	i.Guard.Protected = slices.Clone(i.Guard.Protected)
	i.Guard.Exposed = slices.Clone(i.Guard.Exposed)
	return i
}

func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}
