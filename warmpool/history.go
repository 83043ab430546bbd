package warmpool

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// longestLag is how far behind Auto Scaling's replies are assumed to be at worst.
const longestLag = 10 * time.Second

// stage is where an instance is in the round from pool to service and back.
// The names are stored.
type stage string

const (
	// launching is a new instance, bound for the pool, that has not reached our hook.
	launching stage = "launching"
	// warming has reached it.
	warming stage = "warming"
	// returning is a former node on its way into the pool.
	returning stage = "returning"
	resting   stage = "resting"
	// starting is on its way into service, from the pool or from nothing.
	starting stage = "starting"
	// joining is in service, but its Node does not take pods yet.
	joining stage = "joining"
	serving stage = "serving"
)

func (s stage) pooled() bool { return s == launching || s == warming || s == returning || s == resting }

func (s stage) onItsWay() bool { return s == starting || s == joining }

// history is what AWS does not tell of an instance. This is the stored form.
type history struct {
	Stage stage     `json:"stage"`
	Since time.Time `json:"since"`
	// Warm is set from the instance's entering the pool until it serves.
	Warm bool `json:"warm,omitempty"`
	// Node names the Node that it has had in the pool. Without one it has a boot
	// gate, and may need as long to join as a cold launch does.
	Node string `json:"node,omitempty"`
	// Slept is a time by which its kubelet had been stopped or frozen.
	Slept time.Time `json:"slept,omitzero"`
	// Boot is the boot id that its Node had when it came to rest.
	Boot    string    `json:"boot,omitempty"`
	Returns int       `json:"returns,omitempty"`
	Born    time.Time `json:"born,omitzero"`
}

// sighting is what is seen of an instance at one moment.
type sighting struct {
	state cloud.LifecycleState
	// poolState is the one in which the group's pool keeps instances.
	poolState cloud.LifecycleState
	node      *corev1.Node
	at        time.Time
}

// after returns the history with the sighting added. Any number of states may
// have passed unseen since the last one.
func (h history) after(s sighting) history {
	next := h.stageAt(s)
	cameBack := h.Stage == serving && next != serving
	if cameBack {
		h.Returns++
	}
	if next != h.Stage {
		h.Slept = h.sleptBy(s, next)
		h.Stage, h.Since, h.Boot = next, s.at, ""
		if next == resting && s.node != nil {
			h.Boot = s.node.Status.NodeInfo.BootID
		}
	}
	switch {
	case next == serving:
		h.Warm, h.Node = false, ""
	case s.node != nil && (next.pooled() || cameBack || isFenced(s.node)):
		h.Warm, h.Node = true, s.node.Name
	case next.pooled():
		h.Warm = true
	}
	return h
}

// doubts returns for how much longer the sighting is more likely an old reply
// than news: it has an instance in the pool that has only just left it.
func (h history) doubts(s sighting) time.Duration {
	if !s.state.InPool() || h.Stage == "" || h.Stage.pooled() || (h.Stage == serving && wasDrained(s.node)) {
		return 0
	}
	return max(0, h.Since.Add(longestLag).Sub(s.at))
}

func (h history) stageAt(s sighting) stage {
	switch {
	case s.state.Warm():
		return resting
	case s.state.InPool() && h.Stage == "" && wasDrained(s.node) && !isFenced(s.node):
		return returning
	case s.state == cloud.WarmedPending && (h.Stage == "" || h.Stage == launching):
		return launching
	case s.state.InPool() && (h.Stage == "" || h.Stage == launching || h.Stage == warming):
		return warming
	case s.state.InPool() && h.Stage == resting:
		return resting // An old reply.
	case s.state.InPool():
		return returning
	case s.state.Starting() && h.Stage == serving && !wasDrained(s.node):
		return serving // An old reply, or the end of a standby.
	case s.state.Starting():
		return starting
	case h.Stage == serving, s.node != nil && cluster.IsReady(s.node) && !isFenced(s.node):
		return serving
	default:
		return joining
	}
}

func (h history) sleptBy(s sighting, next stage) time.Time {
	switch {
	case next == resting && s.state != cloud.WarmedRunning:
		return s.at
	case !next.onItsWay():
		return time.Time{}
	case h.Stage == resting || h.Stage.onItsWay() || s.poolState == cloud.WarmedRunning:
		return h.Slept
	default:
		return s.at // It has rested unseen, if it comes from the pool at all.
	}
}
