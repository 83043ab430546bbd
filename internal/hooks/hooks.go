// Package hooks keeps warmscaler's lifecycle hooks on the discovered groups, and
// keeps alive the actions that others are working on. It changes no other hook.
//
// Warmed:Pending:Wait is the state both of a new pool instance under a launching
// hook and of a former node under a terminating one, and no listing names the
// hook. So nobody acts on that state before [Keeper.Holds] has said yes for
// their hook, unless they have seen the instance launch and told [Keeper.Expect].
// A no is not final: the action can lag the listed state.
package hooks

import (
	"fmt"
	"slices"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/nodegroups"
)

// The names of our hooks.
const (
	Terminating = "warmscaler-terminating"
	Launching   = "warmscaler-launching"
)

// IsOurs reports whether the hook has the name of one of ours.
func IsOurs(hook cloud.Hook) bool { return hook.Name == Terminating || hook.Name == Launching }

// The timeouts are how long AWS waits while warmscaler is down. A launch waits
// less, because pods are pending meanwhile.
var (
	terminatingHook = cloud.Hook{Name: Terminating, Transition: cloud.OnTerminate, Timeout: 5 * time.Minute, DefaultResult: cloud.Continue}
	launchingHook   = cloud.Hook{Name: Launching, Transition: cloud.OnLaunch, Timeout: 3 * time.Minute, DefaultResult: cloud.Continue}
)

// wish is all that decides which hooks a group should have.
type wish struct {
	terminating, launching bool
	// usersHook names the terminating hook that the user manages, if any.
	usersHook string
}

func wishOf(g *nodegroups.Group) wish {
	return wish{
		terminating: g.Settings.Termination.Enabled,
		launching:   g.WarmPool != nil && g.Settings.WarmPool.Enabled,
		usersHook:   g.Settings.Termination.Hook,
	}
}

// plan is what it takes to make a wish come true.
type plan struct {
	put, remove []cloud.Hook
	// problem is a mistake of the user's that the plan works around.
	problem string
}

func (w wish) plan(present []cloud.Hook) plan {
	var p plan
	_, usersWorks := w.usersHookAmong(present)
	if w.terminating && w.usersHook != "" && !usersWorks {
		p.problem = fmt.Sprintf("The group has no terminating hook named %q, so %s stands in for it", w.usersHook, Terminating)
	}
	// A user may manage a hook under our name.
	if !usersWorks || w.usersHook != Terminating {
		p.want(terminatingHook, w.terminating && !usersWorks, present)
	}
	p.want(launchingHook, w.launching, present)
	return p
}

func (p *plan) want(hook cloud.Hook, wanted bool, present []cloud.Hook) {
	found, exists := named(present, hook.Name)
	switch {
	case wanted && found != hook:
		p.put = append(p.put, hook)
	case !wanted && exists:
		p.remove = append(p.remove, found)
	}
}

func (w wish) usersHookAmong(present []cloud.Hook) (cloud.Hook, bool) {
	hook, _ := named(present, w.usersHook)
	return hook, hook.Transition == cloud.OnTerminate
}

func named(hooks []cloud.Hook, name string) (cloud.Hook, bool) {
	i := slices.IndexFunc(hooks, func(h cloud.Hook) bool { return h.Name == name })
	if i < 0 {
		return cloud.Hook{}, false
	}
	return hooks[i], true
}
