package nodegroups

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warmscaler/warmscaler/simulator"
)

var (
	slowHook    = []simulator.Hook{{Name: "drain", Transition: simulator.TerminatingHook, Timeout: 10 * time.Minute}}
	unforgiving = simulator.Switches{RepeatedTerminationDecrements: true, StaleReads: 5 * time.Second}
)

func TestDeletedInstanceLeavesTheTargetAtOnce(t *testing.T) {
	scenario(t, simulator.Options{Switches: unforgiving}, simulator.Group{Desired: 3, Hooks: slowHook}, func(r *rig) {
		p, victim := r.start("a"), r.serving()[1]
		r.must(p.delete(victim))

		ng := p.Snapshot().NodeGroup(workers)
		if ng.Target != 2 || !slices.Contains(ng.Members, Member{ProviderID: victim, Phase: Deleting}) || p.Snapshot().NodeGroupOf(victim) != nil {
			r.t.Errorf("got %+v, want a target of 2 and the victim unmapped and deleting", ng)
		}
		r.wantSettled(2, victim)
	})
}

// https://github.com/kubernetes/autoscaler/pull/5411
func TestRepeatedDeletionLowersOnceAcrossRestarts(t *testing.T) {
	for seed := range uint64(10) {
		scenario(t, simulator.Options{Seed: seed, Switches: unforgiving}, simulator.Group{Min: 1, Desired: 5, Hooks: slowHook}, func(r *rig) {
			victim := r.serving()[0]
			for _, pause := range []time.Duration{0, 0, time.Minute, 0} {
				p := r.start("a")
				r.must(p.delete(victim, victim))
				r.must(p.delete(victim))
				time.Sleep(pause)
				p.kill()
			}
			r.start("a")
			r.wantSettled(4, victim)
		})
	}
}

func TestDeletionSurvivesALostRequestOrReply(t *testing.T) {
	for _, effect := range []simulator.Effect{simulator.LoseReply, simulator.Disconnect, simulator.Outage, simulator.Throttle} {
		for seed := range uint64(5) {
			scenario(t, simulator.Options{Seed: seed, Switches: unforgiving}, simulator.Group{Desired: 5, Hooks: slowHook}, func(r *rig) {
				p, victims := r.start("a"), r.serving()[2:3+seed%2]
				r.Inject(simulator.Fault{Actions: []string{terminate}, Effect: effect, Times: 1})
				r.must(p.delete(victims...))
				r.must(p.delete(victims...))
				r.wantSettled(5-len(victims), victims...)
				r.wantProtected()
			})
		}
	}
}

func TestRefusedBatchGoesOneByOne(t *testing.T) {
	for _, mode := range []simulator.BatchMode{simulator.BatchAtomic, simulator.BatchPartial, simulator.BatchStopsAtError, simulator.BatchUnsupported} {
		switches := simulator.Switches{BatchTermination: mode, RepeatedTerminationDecrements: true}
		scenario(t, simulator.Options{Switches: switches}, simulator.Group{Desired: 6}, func(r *rig) {
			p, victims := r.start("a"), r.serving()[2:]
			r.FailLaunches(simulator.LaunchFailure{})
			r.once(terminate, func() {
				r.must(r.Terminate(instanceOf(victims[2]), false))
				time.Sleep(2 * time.Second)
			})
			r.must(p.delete(victims...))
			r.wantSettled(2, victims...)
			r.wantProtected()
		})
	}
}

func TestConcurrentDeletionsShareBatches(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 260}, func(r *rig) {
		p, victims := r.start("a"), r.serving()[10:]
		r.Inject(simulator.Fault{Latency: 100 * time.Millisecond})
		var calls sync.WaitGroup
		for _, victim := range victims {
			calls.Go(func() {
				if err := p.delete(victim); err != nil {
					r.t.Error(err)
				}
			})
		}
		calls.Wait()
		if got := r.Calls(terminate); got != 3 {
			r.t.Errorf("250 deletions took %d calls, want 3", got)
		}
		r.wantSettled(10, victims...)
	})
}

func TestConcurrentDeletionsStopAtTheMinimum(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Min: 2, Desired: 4}, func(r *rig) {
		p, all := r.start("a"), r.serving()
		r.Inject(simulator.Fault{Latency: 100 * time.Millisecond})
		errs := make([]error, len(all))
		var calls sync.WaitGroup
		for i, victim := range all {
			calls.Go(func() { errs[i] = p.delete(victim) })
		}
		calls.Wait()
		var accepted []string
		for i, err := range errs {
			if err == nil {
				accepted = append(accepted, all[i])
			} else {
				r.wantError(err, ErrAtMinimum)
			}
		}
		r.wantSettled(2, accepted...)
	})
}

func TestDeletionOutlivesItsCaller(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 3}, func(r *rig) {
		p, victims := r.start("a"), r.serving()[1:]
		r.Inject(simulator.Fault{Latency: time.Second})
		ctx, cancel := context.WithTimeout(r.t.Context(), 100*time.Millisecond)
		defer cancel()
		r.wantError(p.Delete(ctx, workers, victims), context.DeadlineExceeded)
		r.wantSettled(1, victims...)
	})
}

func TestLateDeletionSparesANodeThatIsBackAtWork(t *testing.T) {
	for _, hanging := range []string{describeGroups, setProtection, terminate} {
		scenario(t, simulator.Options{}, simulator.Group{Desired: 3}, func(r *rig) {
			p, victim := r.start("a"), r.serving()[1]
			r.drainMarks.Store(instanceOf(victim), "1")
			r.Inject(simulator.Fault{Actions: []string{hanging}, Effect: simulator.Hang, Times: 1})
			ctx, cancel := context.WithTimeout(r.t.Context(), 5*time.Second)
			defer cancel()
			r.wantError(p.Delete(ctx, workers, []string{victim}), context.DeadlineExceeded)
			r.drainMarks.Delete(instanceOf(victim))
			r.wantSettled(3)
			r.wantProtected()
		})
	}
}

func TestTaintThatReachesTheCacheLateStopsNoDeletion(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 3}, func(r *rig) {
		p, victim := r.start("a"), r.serving()[1]
		r.once(describeGroups, func() { r.drainMarks.Store(instanceOf(victim), "1") })
		r.must(p.delete(victim))
		r.wantSettled(2, victim)
	})
}

func TestDeletingAnInstanceThatAWSHasReplacedLosesNoOther(t *testing.T) {
	for seed := range uint64(10) {
		opts := simulator.Options{Seed: seed, Switches: simulator.Switches{RepeatedTerminationDecrements: true, ScaleInSparesPending: true}}
		scenario(t, opts, simulator.Group{Desired: 3, Hooks: slowHook}, func(r *rig) {
			p, all := r.start("a"), r.serving()
			r.once(terminate, func() {
				r.must(r.Terminate(instanceOf(all[0]), false))
				r.ReactNow(workers)
			})
			r.must(p.delete(all[0]))
			r.wantSettled(3, all[0])
			r.wantProtected()
		})
	}
}

func TestInstanceThatNeverJoinsIsListedAndGoesAlone(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		p := r.start("a")
		r.must(p.increase(1))
		time.Sleep(15 * time.Minute)
		stray := r.serving()[2]
		if ng := p.Snapshot().NodeGroupOf(stray); ng == nil || !slices.Contains(ng.Members, Member{ProviderID: stray}) {
			r.t.Fatalf("the instance is not a plain member of %+v", ng)
		}
		r.must(p.delete(stray))
		r.wantSettled(2, stray)
	})
}
