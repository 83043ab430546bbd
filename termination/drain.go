package termination

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/eviction"
)

const (
	// settleTime lets a pod show up that the scheduler bound as the fence went up.
	settleTime = time.Second
	// drainPoll catches what no watch reports, such as a pod becoming overdue.
	drainPoll = 2 * time.Second
	// repeatGap keeps a long wait within the Events that client-go lets through.
	repeatGap = time.Minute

	replaceTimeout = 20 * time.Second
)

var errNodeNotCached = errors.New("the instance has a Node that the watch has yet to report")

// drain is the progress of one departure's drain. Losing it costs only repeats.
type drain struct {
	// pods is nil until there is something to wait for.
	pods      *eviction.Watch
	attempts  map[types.UID]*attempt
	fenced    bool
	settledAt time.Time
	done      bool

	// told is the latest Event about a wait, and toldAt the time of the latest for each reason.
	told   string
	toldAt map[string]time.Time
}

func (d *drain) stop() {
	if d.pods != nil {
		d.pods.Stop()
		d.pods = nil
	}
}

func (d *drain) reset() {
	d.stop()
	*d = drain{}
}

// draining reports whether there is a drain to advance. A node that is going
// anyway is drained even if no hook of ours holds it.
func (i *instance) draining() bool {
	if i.departure == nil || i.held {
		return i.held
	}
	going := (waits(i.state) && i.state.Terminating()) || i.departing(nodeDeleted) || !i.departure.Reclaim.IsZero()
	return going && i.listed() && i.node != nil && !i.drain.done && !i.dying()
}

func (i *instance) advanceDrain(ctx context.Context) error {
	if i.power == cloud.MachineShuttingDown {
		return i.finish(ctx, dead, "it is already shutting down")
	}
	// The time starts again when a fence that had failed goes up.
	if i.drain.settledAt.IsZero() || i.drain.fenced != i.fenced() {
		i.drain.settledAt, i.drain.fenced = time.Now().Add(settleTime), i.fenced()
	}
	began := time.Now()
	settled := i.node == nil || !began.Before(i.drain.settledAt)
	b, unknown := i.findBlockers(ctx, settled)
	switch {
	case unknown == nil && b.none() && settled && len(b.stuck) > 0:
		return i.finish(ctx, stuck, "these pods will not leave: "+enumerate(podNames(b.stuck)))
	case unknown == nil && b.none() && settled && i.node == nil:
		return i.finish(ctx, clean, "it has no Node")
	case unknown == nil && b.none() && settled:
		return i.finish(ctx, clean, "its pods have gone and its volumes have detached")
	}

	err := errors.Join(unknown, i.evict(ctx, b.pods))
	if unknown == nil {
		err = errors.Join(err, i.noteDrained(ctx, len(b.pods) == 0 && len(b.volumes) > 0))
	}
	if i.departure == nil {
		return err // The patch showed that the departure is over.
	}
	reason, awaited := i.describeWait(b, unknown)
	by := i.deadlines()
	if !time.Now().Before(by.release) && awaited != "" {
		return i.finish(ctx, deadline, "the deadline passed while waiting for "+awaited)
	}
	if awaited != "" {
		i.tellWait(reason, "Waiting for "+awaited)
		i.watchPods(ctx)
	}
	for _, at := range []time.Time{time.Now().Add(drainPoll), i.drain.settledAt, by.budgets, by.release} {
		if at.After(began) {
			i.wakeAt(at)
		}
	}
	return err
}

func (i *instance) fenced() bool { return i.node != nil && cluster.HasTaint(i.node, Taint) }

// findBlockers trusts the caches only to say that something is left. With
// confirm, the word that nothing is comes from the API server.
func (i *instance) findBlockers(ctx context.Context, confirm bool) (b blockers, err error) {
	if i.node == nil {
		registered, err := i.registered.Get(ctx, i.id)
		if registered && err == nil {
			err = errNodeNotCached
		}
		return b, err
	}
	pods, cached := i.cachedPods()
	if !cached {
		if pods, err = eviction.PodsOn(ctx, i.cfg.Client, i.node.Name); err != nil {
			return b, err
		}
	}
	if b, err = sortBlockers(ctx, i.cfg.Client, pods, i.attached, i.departure.Since); err != nil || !b.none() || !confirm {
		return b, err
	}
	if cached {
		if pods, err = eviction.PodsOn(ctx, i.cfg.Client, i.node.Name); err != nil {
			return b, err
		}
	}
	attached, err := i.freshVolumes(ctx)
	if err != nil {
		return b, err
	}
	return sortBlockers(ctx, i.cfg.Client, pods, attached, i.departure.Since)
}

func (i *instance) freshVolumes(ctx context.Context) ([]attachments.Attachment, error) {
	attached, err := i.cfg.Attachments.Fresh(ctx, i.lastNode.Name)
	return attachments.OfDrivers(attached, i.settings.VolumeDrivers), err
}

// noteDrained starts the volumes' own clock, or stops it if a pod has turned up.
func (i *instance) noteDrained(ctx context.Context, drained bool) error {
	if drained != i.departure.Drained.IsZero() {
		return nil
	}
	if i.departure.Drained = (time.Time{}); drained {
		i.departure.Drained = stamp()
	}
	return i.mark(ctx)
}

// finish ends the drain, and lets the instance go if it is we who keep it.
func (i *instance) finish(ctx context.Context, how outcome, why string) error {
	switch {
	case i.held:
		if err := i.release(ctx, how, why); err != nil {
			return err
		}
	case i.departing(nodeDeleted) && !i.state.Terminating():
		ctx, cancel := context.WithTimeout(ctx, replaceTimeout)
		defer cancel()
		if err := i.cfg.Fleet.Replace(ctx, i.id); err != nil {
			return err
		}
		i.tell(how.severity(), "Terminating", "Terminating the instance: "+why)
	default:
		i.tell(how.severity(), "Drained", "The drain is over: "+why)
	}
	i.drain.done = true
	i.drain.stop()
	return nil
}

// describeWait returns the reason for an Event, and what is waited for, if anything.
func (i *instance) describeWait(b blockers, unknown error) (reason, awaited string) {
	switch {
	case unknown != nil:
		return "WaitingForCluster", "an answer from the cluster: " + unknown.Error()
	case i.drain.budgetBlocks():
		reason = "WaitingForBudget"
	case len(b.pods) > 0:
		reason = "WaitingForPods"
	default:
		reason = "WaitingForVolumes"
	}
	return reason, enumerate(b.describe(i.drain.refusal))
}

func (i *instance) tellWait(reason, message string) {
	d := &i.drain
	if message == d.told || time.Since(d.toldAt[reason]) < repeatGap {
		return
	}
	if d.toldAt == nil {
		d.toldAt = map[string]time.Time{}
	}
	d.told, d.toldAt[reason] = message, time.Now()
	i.tell(cluster.Normal, reason, message)
}
