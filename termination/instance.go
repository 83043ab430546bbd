package termination

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
	"github.com/warmscaler/warmscaler/internal/settings"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	longestRetry = 5 * time.Second
	// dryRunGap keeps a dry run, whose writes never show, from repeating them without pause.
	dryRunGap = time.Minute
	// strayAfter is how long an instance may be listed nowhere before it is no
	// longer ours. On its way between a group and its pool it is so for a moment.
	strayAfter = time.Minute
)

var defaultSettings = settings.Parse().Termination

// instance is what is remembered of one instance between passes.
type instance struct {
	*term
	id cloud.InstanceID
	facts

	// groupName and lastNode outlast the listing and the Node.
	groupName     string
	lastNode      *corev1.Node
	unlistedSince time.Time
	// reclaim is when EC2 has said that it will take the instance back.
	reclaim time.Time
	// saved is set while the Node is known to carry the departure.
	saved   bool
	patches *rate.Limiter

	hold    hold
	drain   drain
	machine machineWatch

	lastPass time.Time
	failure  string
	retry    time.Duration
}

// pass takes the next step, and reports whether the instance is still of interest.
func (i *instance) pass(ctx context.Context, news tip) bool {
	if !i.observe(news) {
		return false
	}
	if due := i.lastPass.Add(dryRunGap); i.cfg.Cloud.DryRun() && time.Now().Before(due) {
		i.wakeAt(due)
		return true
	}
	i.lastPass = time.Now()

	// No failure may keep a hold from reaching its deadline, so every step runs.
	err := i.trackHold(ctx)
	// The marks come before EC2 is asked: the finalizer races the cloud controller.
	err = errors.Join(err, i.mark(ctx), i.checkMachine(ctx))
	switch {
	case i.down():
		i.drain.stop()
		err = errors.Join(err, i.rescue(ctx))
	case i.draining():
		err = errors.Join(err, i.advanceDrain(ctx))
	default:
		i.drain.stop()
	}
	if ctx.Err() == nil {
		i.noteOutcome(err)
	}
	return err != nil || !i.stray
}

// observe gathers the facts from memory, and reports whether the instance is ours.
func (i *instance) observe(news tip) bool {
	snapshot := i.cfg.Fleet.Snapshot()
	group, listed := snapshot.Instance(i.id)
	i.observeNode()
	if group != nil {
		i.groupName = group.Name
	} else if i.groupName == "" && i.departure != nil {
		i.groupName = i.departure.Group
	}
	i.group, i.state = snapshot.Group(i.groupName), listed.State
	// A group that is no longer discovered keeps its settings: it may have opted out.
	if i.group != nil {
		i.settings = i.group.Settings.Termination
	}
	i.observeVolumes()
	i.observeListing()
	i.take(news)

	if i.node == nil {
		return i.listed() || i.held || i.orphanedVolumes()
	}
	if cluster.HasTaint(i.node, cluster.ToBeDeletedTaint) && i.state == cloud.InService {
		i.cfg.Hooks.Recheck(i.groupName)
	}
	return i.groupName != "" || nodemarks.Has(i.node, nodemarks.Termination)
}

func (i *instance) observeNode() {
	node, last := i.cfg.Nodes.OfInstance(i.id), i.lastNode
	if i.node = node; node == nil {
		return
	}
	switch {
	case last == nil || last.UID != node.UID:
		i.saved = false
		i.drain.reset()
	case newer(last, node):
		node = last // The cache has yet to show our own patch.
	case cluster.IsReady(last) != cluster.IsReady(node), last.DeletionTimestamp == nil && node.DeletionTimestamp != nil:
		i.doubtMachine()
	}
	i.node, i.lastNode = node, node
	switch stored := departureOf(node); {
	case stored != nil && i.departure != nil && i.departure.Since.After(stored.Since):
		// Ours is yet to be saved. Made anew on each pass, it would never reach its deadline.
	case stored != nil || i.saved:
		i.setDeparture(stored)
		i.saved = stored != nil
	}
}

func newer(a, b *corev1.Node) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

func (i *instance) observeVolumes() {
	i.attached = nil
	if i.lastNode != nil {
		i.attached = attachments.OfDrivers(i.cfg.Attachments.Cached(i.lastNode.Name), i.settings.VolumeDrivers)
	}
	// Until the cache has filled, a finalizer that is there stays there.
	i.hasVolumes = len(i.attached) > 0 || (!i.cfg.Attachments.HasSynced() && i.hasFinalizer())
}

// observeListing notices an instance that lives on outside our groups: it was
// detached, or its group is no longer discovered.
func (i *instance) observeListing() {
	if i.listed() || poolUnread(i.group) {
		i.unlistedSince, i.stray = time.Time{}, false
		return
	}
	if i.unlistedSince.IsZero() {
		i.unlistedSince = time.Now()
	}
	i.stray = time.Since(i.unlistedSince) >= strayAfter && !i.dying()
}

func poolUnread(g *nodegroups.Group) bool { return g != nil && g.WarmPool != nil && !g.PoolKnown }

func (i *instance) take(news tip) {
	if i.reclaim.IsZero() {
		i.reclaim = news.reclaim
	}
	if news.stateChanged {
		i.doubtMachine()
		i.machine.tippedAt = time.Now()
	}
}

// noteOutcome logs a failure once, and has the pass repeated.
func (i *instance) noteOutcome(err error) {
	if err == nil {
		i.failure, i.retry = "", 0
		return
	}
	// Losing a race for the Node is routine.
	if err.Error() != i.failure && err.Error() != errStale.Error() {
		i.failure = err.Error()
		i.cfg.Log.WithField("group", i.groupName).WithField("instance", i.id).WithError(err).Warn("A step in seeing an instance off failed; trying again")
	}
	i.retry = doubled(i.retry, longestRetry)
	i.wakeAt(time.Now().Add(i.retry))
}

// doubled is the next pause of a back-off that starts at half a second.
func doubled(pause, longest time.Duration) time.Duration {
	return min(max(2*pause, 500*time.Millisecond), longest)
}

// tell records an Event about the Node, or about the group if there is none.
func (i *instance) tell(severity cluster.Severity, reason, message string) {
	if i.node != nil {
		i.cfg.Events.Node(i.node, severity, reason, message)
	} else {
		i.cfg.Events.Group(i.groupName, severity, reason, string(i.id)+": "+message)
	}
}

func (i *instance) close() {
	i.drain.stop()
	i.setHeld(false)
	i.metrics.tracked.Dec()
}
