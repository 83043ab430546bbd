package simulator_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	sim "github.com/warmscaler/warmscaler/simulator"
)

const first, second, third = "i-00000000000000001", "i-00000000000000002", "i-00000000000000003"

func TestLifecyclePaths(t *testing.T) {
	hooks := []sim.Hook{bootHook, drainHook}
	for name, tc := range map[string]struct {
		group sim.Group
		edit  func(*sim.Group)
		want  []sim.State
	}{
		"cold start without hooks": {
			sim.Group{}, func(g *sim.Group) { g.Desired = 1 },
			[]sim.State{"Pending", "InService"},
		},
		"cold start": {
			sim.Group{Hooks: hooks}, func(g *sim.Group) { g.Desired = 1 },
			[]sim.State{"Pending", "Pending:Wait", "Pending:Proceed", "InService"},
		},
		"filling the pool": {
			sim.Group{Hooks: hooks}, func(g *sim.Group) { g.Pool = sim.FixedPool(sim.PoolHibernated, 1) },
			[]sim.State{"Warmed:Pending", "Warmed:Pending:Wait", "Warmed:Pending:Proceed", "Warmed:Hibernated"},
		},
		"warm start": {
			sim.Group{Hooks: hooks, Max: 1, Pool: &sim.WarmPool{}}, func(g *sim.Group) { g.Desired = 1 },
			[]sim.State{"Warmed:Stopped", "Pending", "Pending:Wait", "Pending:Proceed", "InService"},
		},
		"scale-in with reuse, under the terminating hook": {
			sim.Group{Hooks: hooks[1:], Desired: 1, Max: 1, Pool: &sim.WarmPool{State: sim.PoolRunning, ReuseOnScaleIn: true}},
			func(g *sim.Group) { g.Desired = 0 },
			[]sim.State{"InService", "Warmed:Pending", "Warmed:Pending:Wait", "Warmed:Pending:Proceed", "Warmed:Running"},
		},
		"termination": {
			sim.Group{Hooks: hooks, Desired: 1}, func(g *sim.Group) { g.Desired = 0 },
			[]sim.State{"InService", "Terminating", "Terminating:Wait", "Terminating:Proceed", "Terminated"},
		},
		"leaving the pool": {
			sim.Group{Hooks: hooks, Pool: sim.FixedPool(sim.PoolStopped, 1)}, func(g *sim.Group) { g.Pool = nil },
			[]sim.State{"Warmed:Stopped", "Warmed:Terminating", "Warmed:Terminating:Wait", "Warmed:Terminating:Proceed", "Warmed:Terminated"},
		},
		"abandoned launch": {
			sim.Group{Hooks: []sim.Hook{{Name: "boot", Transition: sim.LaunchingHook, Timeout: 30 * time.Second}, drainHook}},
			func(g *sim.Group) { g.Desired = 1 },
			[]sim.State{"Pending", "Pending:Wait", "Terminating", "Terminating:Wait"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, sim.Switches{TerminatedLinger: time.Second}, tc.group)
			w.UpdateGroup("web", tc.edit)
			equal(t, "states", w.path(first), tc.want)
		})
	}
}

// held returns a world whose one instance waits for the terminating hooks.
func held(t *testing.T, switches sim.Switches, group sim.Group) *world {
	t.Helper()
	group.Desired = 1
	w := newWorld(t, switches, group)
	succeeds(t, w.terminate(first, true))
	w.settle()
	return w
}

func (w *world) outcomes() []sim.Outcome {
	return each(w.HookActions(), func(a sim.HookAction) sim.Outcome { return a.Outcome })
}

func TestContinueWaitsForOtherHooksAndAbandonDoesNot(t *testing.T) {
	for result, want := range map[sim.Result]struct {
		state sim.State
		other sim.Outcome
	}{sim.Continue: {sim.TerminatingWait, sim.ActionOpen}, sim.Abandon: {sim.Terminated, sim.ActionCutShort}} {
		w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook, {Name: "other", Transition: sim.TerminatingHook}}})
		succeeds(t, w.completeFirst(result))
		refused(t, w.completeFirst(result), validationError)
		w.settle()
		equal(t, "state", w.Instance(first).State, want.state)
		equal(t, "outcomes", w.outcomes(), []sim.Outcome{sim.ActionCompleted, want.other})
	}
}

func TestHeartbeatsEndAtTheGlobalTimeout(t *testing.T) {
	w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook}})
	beat := &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: web, LifecycleHookName: &drainHook.Name, LifecycleActionToken: &w.HookActions()[0].Token,
	}
	for n := 0; n < 200 && failure(w.asg.RecordLifecycleActionHeartbeat(t.Context(), beat)) == nil; n++ {
		w.clock.Advance(25 * time.Second)
	}
	action := w.HookActions()[0]
	equal(t, "outcome", action.Outcome, sim.ActionTimedOut)
	equal(t, "length", action.Ended.Sub(action.Started), 100*drainHook.Timeout)
}

func TestWaitListedEarly(t *testing.T) {
	w := held(t, sim.Switches{WaitListedEarly: 5 * time.Second}, sim.Group{Hooks: []sim.Hook{drainHook}})
	equal(t, "state", w.Instance(first).State, sim.TerminatingWait)
	refused(t, w.completeFirst(sim.Continue), validationError)
	w.settle()
	succeeds(t, w.completeFirst(sim.Continue))
}

func TestRetention(t *testing.T) {
	w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook}, RetainOnAbandon: true})
	succeeds(t, w.completeFirst(sim.Abandon))
	w.settle()
	equal(t, "retained", w.ids(sim.TerminatingRetained), []string{first})
	equal(t, "machine", w.Instance(first).EC2State, sim.EC2Running)
	refused(t, w.terminate(first, true), validationError)
	succeeds(t, w.terminate(first, false))
	w.settle()
	equal(t, "held again", w.ids(sim.TerminatingWait), []string{first})
}

func TestPutAndDeleteHook(t *testing.T) {
	w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook}})
	put := func(name string, timeout int32) error {
		return failure(w.asg.PutLifecycleHook(t.Context(), &autoscaling.PutLifecycleHookInput{
			AutoScalingGroupName: web, LifecycleHookName: &name, HeartbeatTimeout: &timeout, LifecycleTransition: aws.String(string(sim.TerminatingHook)),
		}))
	}
	refused(t, put("late", 29), validationError)
	refused(t, put("no spaces", 60), validationError)
	succeeds(t, put("late", 60))
	succeeds(t, put("late", 90))
	must(w.asg.DeleteLifecycleHook(t.Context(), &autoscaling.DeleteLifecycleHookInput{AutoScalingGroupName: web, LifecycleHookName: &drainHook.Name}))
	equal(t, "outcomes", w.outcomes(), []sim.Outcome{sim.ActionHookDeleted})

	hooks := must(w.asg.DescribeLifecycleHooks(t.Context(), &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: web})).LifecycleHooks
	equal(t, "hooks", len(hooks), 1)
	equal(t, "hook", []any{*hooks[0].LifecycleHookName, *hooks[0].HeartbeatTimeout, *hooks[0].GlobalTimeout, *hooks[0].DefaultResult},
		[]any{"late", int32(90), int32(9000), "ABANDON"})
}

func TestTerminatedEntriesLinger(t *testing.T) {
	w := held(t, sim.Switches{TerminatedLinger: time.Minute}, sim.Group{})
	equal(t, "listed", len(w.describe().Instances), 1)
	w.clock.Advance(time.Minute)
	equal(t, "listed later", len(w.describe().Instances), 0)
}

func TestHistoryDoesNotDependOnWhenItIsRead(t *testing.T) {
	run := func(steps int) []sim.Instance {
		w := newWorld(t, sim.Switches{}, sim.Group{
			Desired: 4, Zones: threeZones, Hooks: []sim.Hook{bootHook, drainHook}, Pool: sim.FixedPool(sim.PoolStopped, 2),
		})
		w.StartRefresh("web")
		for range steps {
			w.clock.Advance(10 * time.Minute / time.Duration(steps))
			w.Changes()
		}
		return w.Instances()
	}
	equal(t, "instances", run(1), run(6000))
}
