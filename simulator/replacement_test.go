package simulator_test

import (
	"testing"
	"time"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func TestRefreshReplacesMembersThenThePool(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 2, Pool: sim.FixedPool(sim.PoolStopped, 3), LaunchTemplate: sim.TemplateRef{Version: "$Latest"}})
	w.AddLaunchTemplate(sim.DefaultTemplate, sim.LaunchSpec{InstanceType: "c6i.xlarge"})
	w.StartRefresh("web")
	w.clock.Advance(time.Minute)
	group := w.Group("web")
	version := func(in sim.Instance) int { return in.LaunchTemplateVersion }
	equal(t, "members", each(group.Members, version), []int{2, 2})
	equal(t, "pool", each(group.Warm, version), []int{2, 2, 2})
	equal(t, "refreshing", group.Refreshing, false)
}

func TestRefreshGivesUpOnProtectedInstances(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 1, ProtectNewInstances: true})
	w.StartRefresh("web")
	for _, want := range []bool{true, false} {
		w.clock.Advance(31 * time.Minute)
		equal(t, "refreshing", w.Group("web").Refreshing, want)
	}
	equal(t, "reasons", w.reasons(), nil)
}

func TestRebalanceLaunchesBeforeItTerminates(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 2, Hooks: []sim.Hook{bootHook}})
	w.UpdateGroup("web", func(g *sim.Group) { g.Zones = []string{zoneA, zoneB} })
	w.clock.Advance(5*time.Minute + 10*time.Second)
	equal(t, "during", w.ids(sim.InService, sim.PendingWait), []string{first, second, third})
	w.clock.Advance(time.Hour)
	equal(t, "zones", w.zones(), []string{zoneA, zoneB})
	equal(t, "reasons", w.reasons(), []sim.Reason{sim.ReasonRebalance})
}

func TestReplacementRunsHooksWhateverTheMachineDoes(t *testing.T) {
	for name, tc := range map[string]struct {
		strike  func(*world)
		wait    time.Duration
		machine sim.EC2State
		reason  sim.Reason
	}{
		"unhealthy":  {func(w *world) { w.MarkUnhealthy(first) }, time.Second, sim.EC2Running, sim.ReasonHealth},
		"stopped":    {func(w *world) { w.Kill(first, sim.EC2Stopping) }, 10500 * time.Millisecond, sim.EC2Stopped, sim.ReasonKilled},
		"terminated": {func(w *world) { w.Kill(first, sim.EC2Terminated) }, 10500 * time.Millisecond, sim.EC2Terminated, sim.ReasonKilled},
		"spot":       {func(w *world) { w.InterruptSpot(first) }, 130500 * time.Millisecond, sim.EC2Terminated, sim.ReasonSpot},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, sim.Switches{}, sim.Group{Desired: 1, ProtectNewInstances: true, Hooks: []sim.Hook{drainHook}})
			tc.strike(w)
			w.clock.Advance(tc.wait - time.Second)
			equal(t, "unnoticed", w.Instance(first).State, sim.InService)
			w.clock.Advance(time.Second)
			equal(t, "held", []any{w.Instance(first).State, w.Instance(first).EC2State}, []any{sim.TerminatingWait, tc.machine})
			w.clock.Advance(time.Minute)
			equal(t, "in service", w.ids(sim.InService), []string{second})
			equal(t, "reasons", w.reasons(), []sim.Reason{tc.reason})
		})
	}
}

func TestStandbyIsOutsideDesiredCapacity(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 1})
	succeeds(t, w.EnterStandby(first, false))
	w.settle()
	equal(t, "standby", w.ids(sim.Standby), []string{first})
	succeeds(t, w.ExitStandby(first))
	w.settle()
	equal(t, "in service", w.ids(sim.InService), []string{first, second})
}

func TestDeleteGroupEndsItsInstances(t *testing.T) {
	w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook}, Pool: sim.FixedPool(sim.PoolRunning, 1)})
	w.DeleteGroup("web")
	w.clock.Advance(time.Hour)
	equal(t, "machines", each(w.Instances(), func(in sim.Instance) sim.EC2State { return in.EC2State }), []sim.EC2State{sim.EC2Terminated, sim.EC2Terminated})
	refused(t, w.resize(1), validationError)
}
