package nodegroups

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// departureTimeout ends our attempts on an instance that AWS will not terminate.
const departureTimeout = 5 * time.Minute

// noteDepartures takes in the instances that the reading shows to have gone,
// and forgets those that have come back: they are members again.
func (r *resize) noteDepartures() {
	for id, d := range r.intent.Leaving {
		switch i, listed := find(r.reading.Instances, id); {
		case d.cameBack(i):
			delete(r.intent.Leaving, id)
			r.intent.Guard.Complete, r.sawDepartures = false, true
		case !d.gone() && (!listed || !i.State.Counts()):
			r.markGone(id)
			r.sawDepartures = true
		case !d.gone():
			continue
		}
		r.intent.Guard.noteGone(id, r.reading.ProtectsNew)
	}
}

func (r *resize) markGone(id cloud.InstanceID) {
	r.intent.Leaving[id] = departure{Since: time.Now(), ToPool: r.intent.Leaving[id].ToPool}
}

// outstanding returns the instances that are off the target but have yet to go.
func (i intent) outstanding() []cloud.InstanceID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(i.Leaving)), func(id cloud.InstanceID) bool { return i.Leaving[id].gone() })
}

// settleDepartures sees to the instances that are off the target but still in
// the group: it spares those that are at work again, and terminates those that
// AWS will not take.
func (r *resize) settleDepartures(ctx context.Context) error {
	now, changed := time.Now(), r.sawDepartures
	var staying []cloud.InstanceID
	for _, id := range r.intent.outstanding() {
		if d := r.intent.Leaving[id]; r.fleet.isBackAtWork(id, d.Mark) || now.Sub(d.Since) > departureTimeout {
			r.log.WithField("instance", id).Warn("Keeping an instance that was to be removed")
			delete(r.intent.Leaving, id)
			changed = true
		} else {
			staying = append(staying, id)
		}
	}

	due := r.dueForTermination(staying, now)
	if !changed && len(due) == 0 {
		return nil
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	for _, id := range due {
		if r.intent.Leaving[id].ToPool {
			r.announceNoReuse(id, "AWS has not taken it, or desired capacity rose before it did")
		}
	}
	r.terminateSurplus(ctx, due)
	return nil
}

func (r *resize) dueForTermination(staying []cloud.InstanceID, now time.Time) []cloud.InstanceID {
	// With no surplus left, AWS has no reason to take anything.
	s, err := r.size()
	calledOff := err == nil && s.live+len(staying) <= s.target
	var due []cloud.InstanceID
	for _, id := range staying {
		// One that we hold in service may have been to the pool and back.
		if d := r.intent.Leaving[id]; !now.Before(d.TerminateAt) || (d.ToPool && calledOff && !r.crossedLately(id)) {
			due = append(due, id)
		}
	}
	return due
}
