package termination

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/settings"
	"github.com/warmscaler/warmscaler/nodegroups"
)

// stoppedFor is how long a reading of "stopped" may be acted on. A stopped
// instance can start again, but runs no pod that soon.
const stoppedFor = 10 * time.Second

// facts is what is known of an instance. Its methods decide, and do nothing.
type facts struct {
	// group is nil if it is no longer discovered, and state is empty if the
	// instance is listed in no group or pool.
	group    *nodegroups.Group
	state    cloud.LifecycleState
	settings settings.Termination
	stray    bool
	// held is set while our terminating hook is believed to hold the instance.
	held bool

	// node and departure may be nil.
	node      *corev1.Node
	departure *departure
	// attached comes from the cache.
	attached   []attachments.Attachment
	hasVolumes bool

	// power is what EC2 said when it was asked at powerAt.
	power   cloud.MachineState
	powerAt time.Time
	// remains is what was last found on the node, if the instance is down.
	remains remains
}

type remains int

const (
	remainsUnknown remains = iota
	remainsSome
	remainsNone
)

func (f *facts) listed() bool   { return f.state != "" }
func (f *facts) ready() bool    { return f.node != nil && cluster.IsReady(f.node) }
func (f *facts) deleting() bool { return f.node != nil && f.node.DeletionTimestamp != nil }

func (f *facts) hasFinalizer() bool {
	return f.node != nil && slices.Contains(f.node.Finalizers, Finalizer)
}

func (f *facts) fencedByPool() bool { return f.node != nil && cluster.InPool(f.node) }
func (f *facts) inPool() bool       { return f.state.InPool() || f.fencedByPool() }

func (f *facts) departing(why cause) bool { return f.departure != nil && f.departure.Cause == why }

// waits reports whether a terminating hook may be holding an instance in that state.
func waits(s cloud.LifecycleState) bool {
	return s == cloud.TerminatingWait || s == cloud.WarmedTerminatingWait || s == cloud.WarmedPendingWait
}

// dying reports whether the instance is past running anything again.
func (f *facts) dying() bool {
	return f.power == cloud.MachineShuttingDown || f.power == cloud.MachineTerminated
}

// down reports whether nothing runs on the node for certain. A Node that is not
// Ready proves nothing: it may be cut off, with a writer still alive.
func (f *facts) down() bool {
	switch {
	case !f.settings.Enabled || f.stray:
		return false
	case f.power == cloud.MachineTerminated:
		return !f.adopted()
	default:
		// EC2's answers can lag, so any sign of a new start outweighs them.
		return f.power == cloud.MachineStopped && time.Since(f.powerAt) < stoppedFor && !f.ready() && !f.state.Starting()
	}
}

// adopted reports whether the Node has turned Ready since we took it for gone.
// A new instance that is given the old one's address takes over its Node.
func (f *facts) adopted() bool {
	if !f.ready() {
		return false
	}
	since := cluster.Condition(f.node, corev1.NodeReady).LastTransitionTime
	return (f.deleting() && since.After(f.node.DeletionTimestamp.Time)) || (f.departure != nil && since.After(f.departure.Since))
}

// drainsOnDelete reports whether deleting the Node would mean "drain and terminate".
func (f *facts) drainsOnDelete() bool { return f.settings.DrainOnNodeDelete && !f.inPool() }

// cause returns why the node is leaving, or "" if it is not, or no longer.
func (f *facts) cause(reclaim time.Time) cause {
	switch {
	case !f.settings.Enabled || f.stray:
		return ""
	case f.departing(terminating), f.state.Terminating() && (f.held || waits(f.state)):
		return terminating // AWS never takes that back, whatever a stale listing says.
	case f.held, f.departing(returning) && !f.returnIsOver():
		return returning
	case f.deleting() && f.hasFinalizer() && f.drainsOnDelete():
		return nodeDeleted
	case time.Since(reclaim) < spotPatience:
		return interrupted
	case f.down() && (f.remains == remainsSome || f.power == cloud.MachineTerminated):
		return died
	case f.departing(died) && f.dying():
		return died // Its time is how we know that the Node has been adopted.
	case f.departing(died) && f.powerAt.IsZero() && (!f.ready() || !f.inService()):
		return died // This process has yet to ask EC2.
	default:
		return ""
	}
}

// returnIsOver reports whether the pool has taken the Node over, or it is due to serve again.
func (f *facts) returnIsOver() bool {
	return (f.state.Warm() && f.fencedByPool()) || f.inService()
}

func (f *facts) inService() bool { return f.listed() && f.state.Counts() }
