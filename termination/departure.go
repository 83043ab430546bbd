package termination

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/settings"
)

// DepartureAnnotation is on a Node that is being seen off. It comes and goes in
// one patch with the fence, so a node that has served since has no old deadline.
const DepartureAnnotation = "warmscaler/departure"

const (
	formatVersion = 1
	// spotNotice is the time from EC2's warning to the reclaim. Half is left to
	// PodDisruptionBudgets.
	spotNotice = 2 * time.Minute
	// spotPatience is how long after that time we conclude that the warning was false.
	spotPatience = 5 * time.Minute
)

// cause is why a node leaves. The names are stored.
type cause string

const (
	terminating cause = "terminating"
	returning   cause = "returning-to-pool"
	nodeDeleted cause = "node-deleted"
	interrupted cause = "spot-interruption"
	died        cause = "instance-down"
)

// departure is one occasion of a node's leaving.
type departure struct {
	Version int       `json:"version"`
	Group   string    `json:"group"`
	Cause   cause     `json:"cause"`
	Since   time.Time `json:"since"`
	// Drained is when only volumes were left to wait for.
	Drained time.Time `json:"drained,omitzero"`
	// Reclaim is when EC2 takes a Spot instance back, hook or no hook.
	Reclaim time.Time `json:"reclaim,omitzero"`
}

// departureOf returns the Node's departure, or nil if it has none that can be read.
func departureOf(node *corev1.Node) *departure {
	stored, ok := node.Annotations[DepartureAnnotation]
	if !ok {
		return nil
	}
	var d departure
	if err := json.Unmarshal([]byte(stored), &d); err != nil || d.Version != formatVersion || d.Since.IsZero() {
		return nil
	}
	return &d
}

func (d departure) String() string {
	text, _ := json.Marshal(d) // Plain data always marshals.
	return string(text)
}

// stamp returns the present time as a departure stores it.
func stamp() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// deadlines are the moments at which a departure stops being patient.
type deadlines struct {
	// budgets is when PodDisruptionBudgets stop counting.
	budgets time.Time
	// pods is when every grace period ends, which leaves the volumes some time.
	pods time.Time
	// release is when the instance goes, whatever is left.
	release time.Time
}

func (d departure) deadlines(s settings.Termination, hook cloud.Hook) deadlines {
	drain, detach := s.DrainTimeout, s.DetachTimeout
	// AWS's clock may have started up to a timeout before ours.
	if most := hook.Cap() - 2*hook.Timeout; most > 0 && drain+detach > most {
		detach = min(detach, max(most/2, most-drain))
		drain = most - detach
	}
	by := deadlines{budgets: d.Since.Add(drain), release: d.Since.Add(drain + detach)}
	if !d.Reclaim.IsZero() {
		by.budgets, by.release = earlier(by.budgets, d.Reclaim.Add(-spotNotice/2)), earlier(by.release, d.Reclaim)
	}
	by.pods = by.budgets.Add(by.release.Sub(by.budgets) / 2)
	if !d.Drained.IsZero() {
		by.release = earlier(by.release, d.Drained.Add(detach))
	}
	return by
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
