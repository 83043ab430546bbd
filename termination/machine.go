package termination

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

const (
	lookupTimeout = 3 * time.Second
	// EC2 is asked often while volumes are at stake, for the first quickFor.
	quickPoll, slowPoll = 2 * time.Second, 8 * time.Second
	quickFor            = 20 * time.Minute
	// tipLasts covers the lag of EC2's answers behind its own events.
	tipLasts = 30 * time.Second
)

// machineWatch is the schedule on which EC2 is asked about an instance.
type machineWatch struct {
	since, next time.Time
	// tippedAt is when the queue last reported a change of state.
	tippedAt time.Time
	// seenTo is set once the node has been declared out of service, or found to need no such thing.
	seenTo bool
}

// doubtMachine has EC2 asked again at once, unless its last word was final.
func (i *instance) doubtMachine() {
	if i.machine.next = (time.Time{}); i.power == cloud.MachineRunning {
		i.power = ""
	}
}

// suspect reports whether the instance may be down in a way that matters.
func (i *instance) suspect() bool {
	switch {
	case i.node == nil:
		return i.orphanedVolumes()
	case !i.listed(), i.departing(died):
		return true
	case !i.settings.Enabled:
		return false
	case i.inPool() && !i.held && !i.state.Terminating():
		// A pool stops instances all the time. Only a volume left behind is our business.
		return i.hasVolumes && !i.ready()
	case i.departure != nil && (i.state == cloud.InService || !i.state.Settled()), time.Since(i.machine.tippedAt) < tipLasts:
		return true
	default:
		// Every new Node says at first that it is not ready. A dead one says nothing.
		silent := cluster.Condition(i.node, corev1.NodeReady).Status == corev1.ConditionUnknown
		return silent || i.state.Terminating() && !i.state.Settled() || (i.hasVolumes && !i.ready())
	}
}

// orphanedVolumes reports whether the Node has gone and left attachments behind.
func (i *instance) orphanedVolumes() bool {
	return i.settings.Enabled && i.hasVolumes && !i.machine.seenTo && i.cfg.Nodes.Get(i.lastNode.Name) == nil
}

// checkMachine asks EC2 about a suspect instance, when that is due.
func (i *instance) checkMachine(ctx context.Context) (err error) {
	m := &i.machine
	if !i.suspect() {
		*m = machineWatch{seenTo: m.seenTo && (i.node == nil || i.dying())}
		if !i.dying() {
			i.power, i.powerAt, i.remains = "", time.Time{}, remainsUnknown
		}
		return nil
	}
	if m.since.IsZero() {
		m.since = time.Now()
	}
	if asked := time.Now(); !asked.Before(m.next) {
		gap := slowPoll
		if i.hasVolumes && time.Since(m.since) < quickFor {
			gap = quickPoll
		}
		// All instances ask on the same beat, and so share one call.
		m.next = asked.Truncate(gap).Add(gap)
		if i.power != cloud.MachineTerminated {
			err = i.readMachine(ctx)
		}
	}
	i.wakeAt(m.next)
	return err
}

func (i *instance) readMachine(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	asked := time.Now()
	machine, err := i.cfg.Lookups.Machine(ctx, i.id)
	if err != nil {
		return err
	}
	if machine.State != i.power {
		i.remains = remainsUnknown
		i.queue.Add(i.id) // The marks were made on the old answer.
	}
	i.power, i.powerAt = machine.State, asked
	return nil
}
