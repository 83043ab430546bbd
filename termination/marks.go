package termination

import (
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
)

const (
	// Taint keeps pods off a departing node. Cluster Autoscaler lifts a cordon
	// when it restarts, but not this.
	Taint = "warmscaler/departing"
	// Finalizer keeps a Node whose volumes may yet need it, or whose deletion
	// starts a drain.
	Finalizer = "warmscaler/termination"

	// finalizerPatience is how long the finalizer outlasts the deletion, or the
	// departure's deadline if that is later.
	finalizerPatience = 5 * time.Minute
	// After patchBurst patches a Node gets one a second, so that a fight over it stays cheap.
	patchBurst = 10
)

var (
	fenceTaint        = corev1.Taint{Key: Taint, Effect: corev1.TaintEffectNoSchedule}
	outOfServiceTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}
)

var (
	errStale     = errors.New("the Node changed while it was being marked")
	errContested = errors.New("something keeps undoing our marks on the Node")
)

var announcements = map[cause]string{
	terminating: "Auto Scaling is terminating the instance",
	returning:   "The instance is returning to its warm pool",
	nodeDeleted: "The Node was deleted, so its instance will be terminated",
	interrupted: "EC2 is about to reclaim the Spot instance",
}

// mark brings the departure up to date, and the heartbeats and the Node with it.
func (i *instance) mark(ctx context.Context) error {
	var edits []nodemarks.Edit
	if i.departing(returning) && i.cause(i.reclaim) == "" && i.inService() && i.node != nil && drainedBefore(i.node, i.departure.Since) {
		edits = append(edits, nodemarks.DropAutoscalerMarks())
	}
	i.updateDeparture()
	if i.held {
		// A little past the deadline, so that it is we who end the hold.
		i.cfg.Hooks.Keep(i.hold.action, i.deadlines().release.Add(time.Minute))
	}
	if i.node == nil {
		return nil
	}
	marks, wanted := i.marks()
	if !wanted && !nodemarks.Has(i.node, nodemarks.Termination) {
		return nil
	}
	if i.deleting() && len(marks.Finalizers) > 0 {
		i.wakeAt(i.keepUntil())
	}

	if i.patches == nil {
		i.patches = rate.NewLimiter(1, patchBurst)
	}
	if i.patches.Tokens() < 1 {
		return errContested
	}

	seen, wasDown := i.node, i.down()
	unchanged := nodemarks.Require(func(now *corev1.Node) bool {
		return now.Annotations[DepartureAnnotation] == seen.Annotations[DepartureAnnotation] &&
			(now.DeletionTimestamp == nil) == (seen.DeletionTimestamp == nil) &&
			(!wasDown || cluster.IsReady(now) == cluster.IsReady(seen))
	})
	node, err := nodemarks.Apply(ctx, i.cfg.Client, seen, append(edits, unchanged, nodemarks.Set(nodemarks.Termination, marks))...)
	if apierrors.IsNotFound(err) || errors.Is(err, nodemarks.ErrChanged) {
		return errStale
	}
	if err != nil {
		return err
	}
	i.node, i.saved = node, i.departure != nil && !i.cfg.Cloud.DryRun()
	if newer(node, seen) {
		i.lastNode = node
		i.patches.Allow()
	}
	return nil
}

// drainedBefore reports whether Cluster Autoscaler's taint is left over from the
// scale-down that led to this departure, and not the start of another.
func drainedBefore(node *corev1.Node, departed time.Time) bool {
	taint, _ := cluster.Taint(node, cluster.ToBeDeletedTaint)
	seconds, _ := strconv.ParseInt(taint.Value, 10, 64) // No time reads as long ago.
	return seconds <= departed.Unix()
}

func (i *instance) updateDeparture() {
	old := i.departure
	if old != nil && !old.Reclaim.IsZero() {
		i.reclaim = old.Reclaim
	}
	if time.Since(i.reclaim) >= spotPatience {
		i.reclaim = time.Time{}
	}
	why := i.cause(i.reclaim)
	if why == "" {
		i.setDeparture(nil)
		return
	}
	next := departure{Version: formatVersion, Group: i.groupName, Since: stamp()}
	// A pool instance that is terminated leaves for a second time.
	if again := i.departing(returning) && why == terminating; old != nil && !again && !old.Since.Before(i.hold.renewedAt) {
		next = *old
	}
	next.Cause, next.Reclaim = why, i.reclaim
	i.setDeparture(&next)
	if (old == nil || !old.Since.Equal(next.Since)) && why != died && i.node != nil {
		i.tell(cluster.Normal, "Draining", announcements[why]+". Draining the node and waiting for its volumes, until "+clock(i.deadlines().release)+" at the latest")
	}
}

// setDeparture makes sure that nothing of one departure's drain reaches the next.
func (i *instance) setDeparture(d *departure) {
	if d == nil || i.departure == nil || !d.Since.Equal(i.departure.Since) {
		i.drain.reset()
	}
	i.departure = d
}

func (i *instance) deadlines() deadlines { return i.departure.deadlines(i.settings, i.hook()) }

func clock(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }

// marks returns all that we want on the Node, and whether that is anything.
func (i *instance) marks() (m nodemarks.Marks, wanted bool) {
	if i.departure != nil {
		m.Annotations = map[string]string{DepartureAnnotation: i.departure.String()}
		m.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
		// The EBS driver's preStop hook waits for volumes only on a cordoned node.
		m.Cordon, m.Taints = true, []corev1.Taint{fenceTaint}
	}
	if i.down() && i.remains == remainsSome {
		m.Taints = append(m.Taints, outOfServiceTaint)
	}
	if i.keepsNode() && (!i.deleting() || time.Now().Before(i.keepUntil())) {
		m.Finalizers = []string{Finalizer}
	}
	wanted = i.departure != nil || len(m.Finalizers) > 0
	if i.wouldBlockScaleUps() {
		m.HiddenLabels = []string{cluster.GPULabel}
		_, labelled := i.node.Labels[cluster.GPULabel]
		wanted = wanted || labelled
	}
	return m, wanted
}

// keepsNode reports whether the Node should have our finalizer. A healthy Node
// has none unless its group asks, so that little depends on our being up.
func (f *facts) keepsNode() bool {
	switch {
	case !f.settings.Enabled || f.stray || (f.dying() && f.adopted()):
		return false
	case f.down():
		return f.remains != remainsNone && (f.hasVolumes || f.hasFinalizer())
	case f.drainsOnDelete():
		return true
	case !f.hasVolumes:
		// Taking it off can wait until after the release, which it would delay.
		return f.held && f.hasFinalizer()
	case f.departure != nil || !f.listed() || f.state.Terminating():
		return true
	default:
		// Whoever deletes the Node of a running instance is not the cloud controller.
		return !f.ready() && (!f.deleting() || f.power != cloud.MachineRunning)
	}
}

func (i *instance) keepUntil() time.Time {
	from := i.node.DeletionTimestamp.Time
	if i.departure != nil && i.deadlines().release.After(from) {
		from = i.deadlines().release
	}
	return from.Add(finalizerPatience)
}

// wouldBlockScaleUps reports whether the Node must not show the GPU label. From
// 1.35 Cluster Autoscaler fails every scale-up while a Node that is in no node
// group has the label and no GPU, as one has whose device plugin it has evicted.
func (i *instance) wouldBlockScaleUps() bool {
	member := i.inService() && !i.group.Leaving[i.id] && !i.departing(terminating) && !i.departing(returning)
	// The warm pool sees to its own.
	return !member && !cluster.HasGPU(i.node) && !i.stray && (i.departure != nil || !i.inPool())
}
