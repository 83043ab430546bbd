package nodegroups

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/warmscaler/warmscaler/simulator"
)

// An instance runs pods from this long after it starts.
const busyAfter = 12 * time.Second

// history is one random run of Cluster Autoscaler, other writers and faults
// against two replicas, and what must be true after it.
type history struct {
	*rig
	rand     *rand.Rand
	switches simulator.Switches
	group    simulator.Group
	weight   int
	replicas []*replica
	calls    sync.WaitGroup

	mu sync.Mutex
	// floor is the least that the target may end at: what we started with, plus
	// the acknowledged increases, less every distinct removal that was asked for.
	floor int
	// named holds when each instance or placeholder was last asked to go.
	named    map[string]time.Time
	accepted map[string]time.Time
	// starts holds each time that an instance was seen to have started.
	starts    map[string][]time.Time
	protected map[string]bool
	repeat    func(*replica)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomWorld(seed uint64) (*rand.Rand, simulator.Options, simulator.Group) {
	r := rand.New(rand.NewPCG(seed, 0))
	flip := func() bool { return r.IntN(2) == 0 }
	opts := simulator.Options{
		Seed:   seed,
		Delays: simulator.Delays{Reaction: oneOf(r, time.Millisecond, 500*time.Millisecond, 3*time.Second)},
		Switches: simulator.Switches{
			TerminationReturnsToPool: flip(), RepeatedTerminationDecrements: flip(), DecrementIgnoresWeight: flip(),
			ScaleInPrefersPending: flip(), ScaleInSparesPending: flip(), ShortPages: flip(),
			RefillRacesReturn: flip(), FullPoolSkipsReturn: flip(), PoolSizeCountsTransitional: flip(),
			BatchTermination: simulator.BatchMode(r.IntN(4)),
			WaitListedEarly:  oneOf(r, 0, time.Second),
			TerminatedLinger: oneOf(r, 0, 20*time.Second),
			StaleReads:       oneOf(r, 0, 4*time.Second),
		},
	}
	group := simulator.Group{Desired: 2 + r.IntN(4), Max: 14, Zones: []string{"us-east-1a", "us-east-1b"}, ProtectNewInstances: r.IntN(5) == 0}
	// Its terminations are AWS's own doing, and would pass for ours.
	group.Suspended = []simulator.Process{simulator.ProcessAZRebalance}
	switch r.IntN(5) {
	case 0, 1:
		group.Pool = &simulator.WarmPool{ReuseOnScaleIn: true, MaxPrepared: new(group.Desired + 2)}
	case 2:
		group.Mixed, group.Desired, group.Max = weighted(4), group.Desired*4, group.Max*4
	}
	if flip() {
		group.Hooks = append(group.Hooks, simulator.Hook{Name: "drain", Transition: simulator.TerminatingHook, Timeout: 30 * time.Second, DefaultResult: simulator.Continue})
	}
	if r.IntN(4) == 0 {
		group.Hooks = append(group.Hooks, simulator.Hook{Name: "boot", Transition: simulator.LaunchingHook, Timeout: 30 * time.Second, DefaultResult: simulator.Continue})
	}
	return r, opts, group
}

func (h *history) play(steps int) {
	h.weight = max(1, h.Group(workers).Members[0].Weight)
	h.floor = h.group.Desired / h.weight
	h.named, h.accepted, h.starts, h.protected = map[string]time.Time{}, map[string]time.Time{}, map[string][]time.Time{}, map[string]bool{}
	if id := instanceOf(oneOf(h.rand, h.serving()...)); h.rand.IntN(2) == 0 {
		h.must(h.Protect(id, true))
		h.protected[id] = true
		time.Sleep(h.switches.StaleReads)
	}
	h.Inject(simulator.Fault{Latency: oneOf(h.rand, 0, 100*time.Millisecond)})
	h.replicas = []*replica{h.start("a"), h.start("b")}

	heal := func() {}
	for range steps {
		h.noteStarts()
		oneOf(h.rand,
			h.increase, h.increase, h.deleteNodes, h.deleteNodes, h.repeatDeletion, h.racedDeletion, h.cancel, h.cancel, h.racedCancel,
			h.outsideRaise, h.restart, h.crashSoon,
			func() { heal(); heal = h.FailLaunches(simulator.LaunchFailure{After: h.rand.IntN(2)}) },
			func() { heal() },
			h.fault, h.fault,
		)()
		time.Sleep(oneOf(h.rand, 0, 50*time.Millisecond, 500*time.Millisecond, 2*time.Second, 6*time.Second))
		h.revive()
	}
	h.calls.Wait()
	for deadline := time.Now().Add(10 * time.Minute); len(h.records()) > 0 && time.Now().Before(deadline); {
		h.noteStarts()
		h.revive()
		time.Sleep(2 * time.Second)
	}
	heal()
	// Whatever the guard was holding back happens now.
	time.Sleep(5 * time.Second)
	h.noteStarts()
}

// call makes one of Cluster Autoscaler's calls on either replica, without waiting for it.
func (h *history) call(do func(*replica)) {
	p := oneOf(h.rand, h.replicas...)
	h.calls.Go(func() { do(p) })
}

func (h *history) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

func (h *history) increase() {
	n := 1 + h.rand.IntN(3)
	h.call(func(p *replica) {
		if p.increase(n) == nil {
			h.locked(func() { h.floor += n })
		}
	})
}

func (h *history) deleteNodes() {
	victims := h.serving()
	h.rand.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	h.delete(victims[:min(len(victims), 1+h.rand.IntN(3))])
}

func (h *history) delete(victims []string) {
	h.repeat = func(p *replica) {
		asked := time.Now()
		h.locked(func() {
			for _, id := range victims {
				if !h.isNamed(id, asked) {
					h.floor--
					h.named[id] = asked
				}
			}
		})
		// One that is too new for a stale reading to list is taken as gone. Cluster
		// Autoscaler waits minutes before it deletes a node, so it names no such one.
		listed := slices.DeleteFunc(slices.Clone(victims), func(id string) bool {
			return asked.Sub(h.Instance(instanceOf(id)).LaunchTime) <= h.switches.StaleReads
		})
		if p.delete(victims...) == nil && !p.dead.Load() {
			h.locked(func() {
				for _, id := range listed {
					h.accepted[id] = asked
				}
			})
		}
	}
	h.call(h.repeat)
}

// racedDeletion names an instance that AWS has just replaced.
func (h *history) racedDeletion() {
	serving := h.serving()
	if len(serving) == 0 || h.pendingCanBeBusy() {
		return
	}
	victim := oneOf(h.rand, serving...)
	h.must(h.Terminate(instanceOf(victim), false))
	h.ReactNow(workers)
	h.delete([]string{victim})
}

func (h *history) repeatDeletion() {
	if h.repeat != nil {
		h.call(h.repeat)
	}
}

func (h *history) cancel() {
	if n := h.rand.IntN(4); n > 1 {
		h.locked(func() { h.floor -= n })
		h.call(func(p *replica) { _ = p.Decrease(h.t.Context(), workers, n) })
		return
	}
	p := oneOf(h.rand, h.replicas...)
	victims := p.placeholders()
	h.locked(func() {
		for _, id := range victims {
			if h.named[id].IsZero() {
				h.named[id] = time.Now()
				h.floor--
			}
		}
	})
	h.repeat = func(*replica) { _ = p.delete(victims...) }
	h.call(h.repeat)
}

// racedCancel lands a launch between the read and the write.
func (h *history) racedCancel() {
	heal := h.FailLaunches(simulator.LaunchFailure{})
	h.increase()
	time.Sleep(time.Second)
	h.once(setDesired, func() { h.LaunchNow(workers, 1) })
	h.cancel()
	time.Sleep(time.Second)
	heal()
}

// pendingCanBeBusy reports whether others must keep out of our blind spot. A
// pending instance cannot be protected, and neither a scale-up nor a termination
// by name waits for one. The manual states this limit.
func (h *history) pendingCanBeBusy() bool {
	return slices.ContainsFunc(h.group.Hooks, func(hook simulator.Hook) bool { return hook.Name == "boot" })
}

func (h *history) outsideRaise() {
	if h.pendingCanBeBusy() {
		h.calls.Wait()
		defer time.Sleep(staleFor)
	}
	_ = h.SetDesired(workers, h.Group(workers).Desired+h.weight*(1+h.rand.IntN(3))) // It may pass the maximum.
	h.ReactNow(workers)
}

func (h *history) restart()   { oneOf(h.rand, h.replicas...).kill() }
func (h *history) crashSoon() { oneOf(h.rand, h.replicas...).killAfterWrite(1 + h.rand.Int32N(5)) }

func (h *history) revive() {
	for i, p := range h.replicas {
		if p.dead.Load() {
			h.replicas[i] = h.start(p.cfg.Identity)
		}
	}
}

func (h *history) fault() {
	h.Inject(simulator.Fault{
		Effect:     oneOf(h.rand, simulator.LoseReply, simulator.LoseReply, simulator.Disconnect, simulator.Throttle, simulator.Outage),
		WritesOnly: h.rand.IntN(3) > 0,
		Times:      oneOf(h.rand, 1, 1, 2, 6),
	})
}

func (h *history) noteStarts() {
	h.locked(func() {
		for _, i := range h.Instances() {
			if !i.State.Warmed() && !slices.Contains(h.starts[i.ID], i.LaunchTime) {
				h.starts[i.ID] = append(h.starts[i.ID], i.LaunchTime)
			}
		}
	})
}

// startedBefore returns when the instance last started before the given moment.
func (h *history) startedBefore(id string, at time.Time) (started time.Time) {
	for _, t := range append(h.starts[id], h.Instance(id).LaunchTime) {
		if !t.After(at) && t.After(started) {
			started = t
		}
	}
	return started
}

// isNamed reports whether the instance was asked to go in its present term of service.
func (h *history) isNamed(providerID string, at time.Time) bool {
	named := h.named[providerID]
	return !named.IsZero() && !named.Before(h.startedBefore(instanceOf(providerID), at))
}

// violations returns every broken promise.
func (h *history) violations() []string {
	var found []string
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }

	left := map[string]bool{}
	for _, d := range h.Departures() {
		id, started := h.Instance(d.Instance).ProviderID(), h.startedBefore(d.Instance, d.At)
		left[id] = true
		if !d.From.Warmed() && !started.IsZero() && d.At.Sub(started) >= busyAfter && !h.isNamed(id, d.At) {
			report("lost busy instance %s", d.Instance)
		}
	}
	for id := range h.accepted {
		if !left[id] {
			report("%s was deleted but never left", id)
		}
	}
	if target := h.Group(workers).Desired / h.weight; target < h.floor {
		report("shrunk twice: the target is %d, and the calls allow no less than %d", target, h.floor)
	}
	for _, i := range h.Group(workers).Members {
		want := h.group.ProtectNewInstances || (h.protected[i.ID] && !left[i.ProviderID()])
		if i.State == simulator.InService && i.Protected != want {
			report("protection of %s is %v, want %v", i.ID, i.Protected, want)
		}
	}
	for _, record := range h.records() {
		report("a record is left: %s", record)
	}
	return found
}
