package simulator

import (
	"cmp"
	"slices"
	"time"
)

// Transition says which moves a hook holds.
type Transition string

// The two kinds of hook.
const (
	LaunchingHook   Transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
	TerminatingHook Transition = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// Result is the result of a lifecycle action.
type Result string

// The results of a lifecycle action.
const (
	Continue Result = "CONTINUE"
	Abandon  Result = "ABANDON"
)

// Hook is a lifecycle hook.
type Hook struct {
	Name          string
	Transition    Transition
	Timeout       time.Duration // between heartbeats; default an hour
	DefaultResult Result        // default Abandon
	Metadata      string
	TargetARN     string // reported only
	RoleARN       string // reported only
}

func (h Hook) globalTimeout() time.Duration { return min(48*time.Hour, 100*h.Timeout) }

// Outcome says how a lifecycle action ended.
type Outcome string

// The outcomes of a lifecycle action.
const (
	ActionOpen        Outcome = "open"
	ActionCompleted   Outcome = "completed"    // by CompleteLifecycleAction
	ActionTimedOut    Outcome = "timed-out"    // and took the hook's default result
	ActionHookDeleted Outcome = "hook-deleted" // while the action was open
	ActionCutShort    Outcome = "cut-short"    // by another hook's ABANDON, or the instance's termination
)

// HookAction is one hook's hold on one instance.
type HookAction struct {
	Group, Instance, Hook string
	Transition            Transition
	State                 State // in which the instance waited
	Token                 string
	Started, Ended        time.Time
	Heartbeats            int
	Outcome               Outcome
	Result                Result
}

type action struct {
	HookAction
	hook     Hook
	usable   time.Time
	deadline time.Time
}

// hold is the wait of an instance for all the hooks of one transition, which run together.
type hold struct {
	open    []*action
	release func(Result)
}

// setHooks replaces a group's hooks and ends the actions of those that went.
func (a *AWS) setHooks(g *group, hooks []Hook) {
	for i := range hooks {
		hooks[i].Timeout = cmp.Or(hooks[i].Timeout, time.Hour)
		hooks[i].DefaultResult = cmp.Or(hooks[i].DefaultResult, Abandon)
	}
	g.Hooks = hooks
	a.touch(g)
	for _, in := range g.instances {
		for _, act := range in.openActions() {
			if g.hookIndex(act.Hook) >= 0 {
				continue
			}
			result := Continue
			if act.Transition == LaunchingHook {
				result = Abandon
			}
			a.endAction(in, act, ActionHookDeleted, result)
		}
	}
}

func (g *group) hookIndex(name string) int {
	return slices.IndexFunc(g.Hooks, func(h Hook) bool { return h.Name == name })
}

func (in *instance) openActions() []*action {
	if in.hold == nil {
		return nil
	}
	return slices.Clone(in.hold.open)
}

// holdFor calls release once the hooks of a transition have ended; with no hooks, at once.
func (a *AWS) holdFor(in *instance, transition Transition, origin, destination string, release func(Result)) {
	var open []*action
	for _, hook := range in.group.Hooks {
		if hook.Transition == transition {
			open = append(open, a.beginAction(in, hook, origin, destination))
		}
	}
	if len(open) == 0 {
		release(Continue)
		return
	}
	in.hold = &hold{open: open, release: release}
	a.setState(in, in.State+":Wait")
	status := activityMidLaunch
	if transition == TerminatingHook {
		status = activityMidTermination
	}
	a.updateActivity(in, func(activity *Activity) { activity.Status = status })
}

func (a *AWS) beginAction(in *instance, hook Hook, origin, destination string) *action {
	act := &action{
		HookAction: HookAction{
			Group: in.Group, Instance: in.ID, Hook: hook.Name, Transition: hook.Transition,
			State: in.State + ":Wait", Token: a.newUUID(), Started: a.now, Outcome: ActionOpen,
		},
		hook:   hook,
		usable: a.now.Add(a.switches.WaitListedEarly),
	}
	a.actions = append(a.actions, act)
	a.renew(in, act)
	a.after(a.switches.WaitListedEarly, func() { a.publishAction(in, act, origin, destination) })
	return act
}

// renew restarts an action's heartbeat timer, within the hook's global timeout.
func (a *AWS) renew(in *instance, act *action) {
	left := min(act.hook.Timeout, act.hook.globalTimeout()-a.now.Sub(act.Started))
	act.deadline = a.now.Add(left)
	a.after(left, func() {
		if !a.now.Before(act.deadline) {
			a.endAction(in, act, ActionTimedOut, act.hook.DefaultResult)
		}
	})
}

func (a *AWS) endAction(in *instance, act *action, outcome Outcome, result Result) {
	if act.Outcome != ActionOpen {
		return
	}
	act.Outcome, act.Result, act.Ended = outcome, result, a.now
	held := in.hold
	held.open = slices.DeleteFunc(held.open, func(other *action) bool { return other == act })
	if result == Abandon || len(held.open) == 0 {
		a.dropHold(in)
		held.release(result)
	}
}

func (a *AWS) dropHold(in *instance) {
	for _, act := range in.openActions() {
		act.Outcome, act.Ended = ActionCutShort, a.now
	}
	in.hold = nil
}

// findAction returns the open action that an instance id or a token names.
func (a *AWS) findAction(g *group, hook, id, token string) (*instance, *action, error) {
	suffix := ""
	for _, in := range g.instances {
		for _, act := range in.openActions() {
			named := token == act.Token || token == "" && id == in.ID
			switch {
			case !named || a.now.Before(act.usable):
			case act.Hook == hook:
				return in, act, nil
			default:
				suffix = " and HookName " + hook
			}
		}
	}
	if token != "" {
		return nil, nil, invalid("No active Lifecycle Action found with token %s", token)
	}
	return nil, nil, invalid("No active Lifecycle Action found with instance ID %s%s", id, suffix)
}
