package simulator_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func TestPoolSize(t *testing.T) {
	for want, pool := range map[int32]sim.WarmPool{7: {}, 2: {MaxPrepared: new(5)}, 4: {MinSize: 4, MaxPrepared: new(5)}, 0: {MaxPrepared: new(1)}} {
		w := newWorld(t, sim.Switches{}, sim.Group{Desired: 3, Max: 10, Pool: &pool, StartEmpty: true})
		w.settle()
		group := w.describe()
		listed := must(w.asg.DescribeWarmPool(t.Context(), &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: web}))
		equal(t, "members, size, listed", []int{len(group.Instances), int(*group.WarmPoolSize), len(listed.Instances)}, []int{3, int(want), int(want)})
		equal(t, "state", listed.WarmPoolConfiguration.PoolState, "Stopped")
	}
}

func TestPoolSizeCountsTransitional(t *testing.T) {
	for on, want := range map[bool]int32{false: 0, true: 2} {
		w := newWorld(t, sim.Switches{PoolSizeCountsTransitional: on}, sim.Group{
			Pool: sim.FixedPool(sim.PoolStopped, 2), Hooks: []sim.Hook{bootHook}, StartEmpty: true,
		})
		w.settle()
		equal(t, "size", *w.describe().WarmPoolSize, want)
	}
}

func TestWarmStartBootsAgainUnlessRunning(t *testing.T) {
	for state, boots := range map[sim.PoolState]int{sim.PoolStopped: 2, sim.PoolHibernated: 2, sim.PoolRunning: 1} {
		w := newWorld(t, sim.Switches{}, sim.Group{Pool: sim.FixedPool(state, 1)})
		succeeds(t, w.resize(1))
		w.settle()
		in := w.Instance(first)
		equal(t, "started", []any{in.State, in.Boots, in.Hibernated}, []any{sim.InService, boots, state == sim.PoolHibernated})
		equal(t, "refill", w.ids(sim.State("Warmed:"+state)), []string{second})
	}
}

func TestReturnToThePool(t *testing.T) {
	lower := func(w *world) error { return w.resize(0) }
	byName := func(w *world) error { return w.terminate(first, true) }
	for name, tc := range map[string]struct {
		switches sim.Switches
		floor    int
		shrink   func(*world) error
		pool     []string
		reasons  []sim.Reason
	}{
		"scale-in":             {shrink: lower, pool: []string{first}, reasons: []sim.Reason{sim.ReasonScaleIn}},
		"by name":              {shrink: byName, pool: []string{second}, reasons: []sim.Reason{sim.ReasonNamed}},
		"by name, returning":   {sim.Switches{TerminationReturnsToPool: true}, 0, byName, []string{first}, []sim.Reason{sim.ReasonNamed}},
		"a refill races":       {sim.Switches{RefillRacesReturn: true}, 0, lower, []string{second}, []sim.Reason{sim.ReasonScaleIn, sim.ReasonPoolSurplus}},
		"a full pool":          {sim.Switches{}, 1, lower, []string{first}, []sim.Reason{sim.ReasonScaleIn, sim.ReasonPoolSurplus}},
		"a full pool, skipped": {sim.Switches{FullPoolSkipsReturn: true}, 1, lower, []string{second}, []sim.Reason{sim.ReasonScaleIn}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.switches, sim.Group{Desired: 1, Max: 1, Pool: &sim.WarmPool{MinSize: tc.floor, ReuseOnScaleIn: true}})
			succeeds(t, tc.shrink(w))
			w.settle()
			equal(t, "pool", w.ids(sim.WarmedStopped), tc.pool)
			equal(t, "reasons", w.reasons(), tc.reasons)
			refused(t, w.terminate(tc.pool[0], false), validationError)
		})
	}
}

func TestAFailedWarmStartCostsTheInstanceAndLaunchesCold(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Pool: sim.FixedPool(sim.PoolStopped, 1)})
	w.FailLaunches(sim.LaunchFailure{Kinds: sim.WarmStart | sim.PoolRefill})
	succeeds(t, w.resize(1))
	w.clock.Advance(time.Minute)
	equal(t, "reasons", w.reasons(), []sim.Reason{sim.ReasonFailedStart})
	equal(t, "in service", w.ids(sim.InService), []string{second})
	equal(t, "pool", w.Group("web").Warm, nil)
}
