package nodegroups

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warmscaler/warmscaler/simulator"
)

func TestScaleUpAddsToWhatOthersHaveSet(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		p := r.start("a")
		r.must(r.SetDesired(workers, 6))
		r.LaunchNow(workers, 4)

		r.must(p.increase(1))
		if got := p.target(); got != 7 {
			r.t.Errorf("the target is %d, want 7", got)
		}
		r.wantSettled(7)
		r.wantProtected()
	})
}

func TestScaleUpThatOverwritesAnotherLosesNothingInService(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		p, busy := r.start("a"), r.serving()
		r.once(setDesired, func() {
			r.must(r.SetDesired(workers, 6))
			r.LaunchNow(workers, 4)
		})
		r.must(p.increase(1))
		time.Sleep(time.Minute)

		if got := r.serving(); len(got) < 3 || !slices.Equal(got[:2], busy) {
			r.t.Errorf("in service are %v, want %v and at least one more", got, busy)
		}
		r.wantProtected()
	})
}

func TestStaleReadsNeverUndoAWrite(t *testing.T) {
	opts := simulator.Options{Switches: simulator.Switches{StaleReads: 8 * time.Second}}
	scenario(t, opts, simulator.Group{Desired: 2}, func(r *rig) {
		a, b := r.start("a"), r.start("b")
		watch := func(want int) {
			for range 30 {
				time.Sleep(100 * time.Millisecond)
				if a.target() != want || b.target() != want {
					r.t.Fatalf("the replicas show %d and %d, want %d", a.target(), b.target(), want)
				}
			}
		}
		victim := r.serving()[0]
		r.must(a.increase(2))
		watch(4)
		r.must(b.increase(1))
		watch(5)
		r.must(a.delete(victim))
		for range 8 {
			watch(4)
		}
		r.wantSettled(4, victim)
	})
}

func TestSenselessResizesChangeNothing(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Min: 1, Desired: 1, Max: 3}, func(r *rig) {
		r.AddGroup(simulator.Group{Name: "other", Desired: 1})
		p, ctx := r.start("a"), r.t.Context()

		r.wantError(p.Increase(ctx, "nobody", 1), ErrUnknownGroup)
		r.wantError(p.Decrease(ctx, "nobody", 1), ErrUnknownGroup)
		r.wantError(p.Delete(ctx, "nobody", nil), ErrUnknownGroup)
		for _, n := range []int{0, -1, 3} {
			r.wantError(p.increase(n), ErrInvalid)
		}
		r.wantError(p.Decrease(ctx, workers, -1), ErrInvalid)
		r.wantError(p.delete(r.serving()[0], r.Group("other").Members[0].ProviderID()), ErrInvalid)
		r.wantError(p.delete(""), ErrInvalid)
		r.wantError(p.delete(r.serving()[0]), ErrAtMinimum)

		if writes := r.Writes(); len(writes) > 0 {
			r.t.Errorf("AWS got writes: %v", writes)
		}
	})
}

func TestDryRunLogsEachWriteAndMakesNone(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 2}, func(r *rig) {
		r.dryRun = true
		p := r.start("a")
		r.must(p.increase(1))
		r.must(p.delete(r.serving()...))

		var logged []any
		for _, entry := range p.logs.AllEntries() {
			if strings.HasPrefix(entry.Message, "Dry run") {
				logged = append(logged, entry.Data["action"])
			}
		}
		if want := []any{setProtection, setDesired, terminate}; !slices.Equal(logged, want) {
			r.t.Errorf("logged %v, want %v", logged, want)
		}
		if len(r.Writes())+len(r.records()) > 0 || p.target() != 2 {
			r.t.Errorf("writes %v, records %v and target %d; want none and 2", r.Writes(), r.records(), p.target())
		}
	})
}

func TestScaleUpOutlivesItsCaller(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 1}, func(r *rig) {
		p := r.start("a")
		r.Inject(simulator.Fault{Latency: time.Second})
		ctx, cancel := context.WithTimeout(r.t.Context(), 1500*time.Millisecond)
		defer cancel()
		r.wantError(p.Increase(ctx, workers, 1), context.DeadlineExceeded)
		r.wantSettled(2)
		r.wantProtected()
	})
}

func TestDeniedProtectionStopsLoweringButNotGrowth(t *testing.T) {
	scenario(t, simulator.Options{}, simulator.Group{Desired: 1}, func(r *rig) {
		r.FailLaunches(simulator.LaunchFailure{})
		r.Inject(simulator.Fault{Actions: []string{setProtection}, Effect: simulator.Deny})
		p := r.start("a")

		r.must(p.increase(1))
		if err := p.delete(p.placeholders()...); err == nil || !strings.Contains(err.Error(), "autoscaling:SetInstanceProtection") {
			r.t.Errorf("got %v, want an error that names the permission", err)
		}
		r.wantSettled(2)
	})
}

func weighted(weights ...int) *simulator.MixedPolicy {
	policy := &simulator.MixedPolicy{}
	for i, w := range weights {
		policy.Overrides = append(policy.Overrides, simulator.Override{InstanceType: []string{"m5.xlarge", "c6i.xlarge"}[i], Weight: w})
	}
	return policy
}

func requiring(vcpus, memory simulator.Range) *simulator.MixedPolicy {
	return &simulator.MixedPolicy{Overrides: []simulator.Override{{Requirements: &simulator.Requirements{VCPUs: vcpus, MemoryMiB: memory}}}}
}

func TestCapacityIsCountedInNodes(t *testing.T) {
	four, sixteenGiB := simulator.Between(4, 4), simulator.Between(16384, 16384)
	for name, tc := range map[string]struct {
		group  simulator.Group
		weight int
	}{
		"weights": {simulator.Group{Mixed: weighted(4, 4)}, 4},
		"vcpu":    {simulator.Group{Mixed: requiring(four, simulator.Range{Min: 1}), CapacityType: "vcpu"}, 4},
		"memory":  {simulator.Group{Mixed: requiring(simulator.Range{Min: 1}, sixteenGiB), CapacityType: "memory-mib"}, 16384},
	} {
		t.Run(name, func(t *testing.T) {
			tc.group.Min, tc.group.Desired, tc.group.Max = 1, 2*tc.weight, 5*tc.weight+1
			scenario(t, simulator.Options{Switches: simulator.Switches{DecrementIgnoresWeight: true}}, tc.group, func(r *rig) {
				p := r.start("a")
				if ng := p.Snapshot().NodeGroup(workers); ng.Min != 1 || ng.Target != 2 || ng.Max != 5 || len(ng.Members) != 2 {
					r.t.Errorf("got %+v, want 2 nodes of 1 to 5", ng)
				}
				r.must(p.increase(2))
				r.wantSettled(4 * tc.weight)
				victim := r.serving()[2]
				r.must(p.delete(victim))
				r.wantSettled(3*tc.weight, victim)
			})
		})
	}
}

// https://github.com/kubernetes/autoscaler/issues/4851
func TestGroupWithNoRightAnswerIsLeftOutLoudly(t *testing.T) {
	for cause, group := range map[string]simulator.Group{
		"different capacities (1 and 2)": {Desired: 4, Mixed: weighted(1, 2)},
		"sized in vcpu":                  {Desired: 4, CapacityType: "vcpu", Mixed: requiring(simulator.Between(2, 8), simulator.Range{Min: 1})},
	} {
		scenario(t, simulator.Options{}, group, func(r *rig) {
			r.AddGroup(simulator.Group{Name: "fine"})
			p := r.start("a")
			time.Sleep(time.Minute)

			if groups := p.Snapshot().NodeGroups(); len(groups) != 1 || groups[0].ID != "fine" {
				r.t.Errorf("the node groups are %v, want only the other one", groups)
			}
			if events := p.events("GroupLeftOut"); len(events) != 1 || !strings.Contains(events[0], cause) {
				r.t.Errorf("the Events are %q, want one that says %q", events, cause)
			}
			r.wantError(p.increase(1), ErrUnknownGroup)
		})
	}
}

func TestScaleUpKeepsNoSurplusThatAnOperatorMade(t *testing.T) {
	scenario(t, simulator.Options{Delays: simulator.Delays{Reaction: 30 * time.Second}}, simulator.Group{Desired: 5}, func(r *rig) {
		p := r.start("a")
		r.must(r.SetDesired(workers, 2))
		r.must(p.increase(1))
		time.Sleep(4 * time.Minute)
		if r.wantDesired(3); len(r.serving()) != 3 {
			r.t.Errorf("%d instances serve, want 3", len(r.serving()))
		}
	})
}
