package simulator

import (
	"cmp"
	"slices"
	"time"
)

const (
	causeCapacity = "a difference between desired and actual capacity"
	allProtected  = "Could not scale to desired capacity because all remaining instances are protected from scale-in."
)

// stir notes a change that Auto Scaling may have to act on.
func (a *AWS) stir(g *group) {
	a.touch(g)
	due := a.now.Add(a.delays.Reaction)
	if !g.reactAt.IsZero() && !g.reactAt.After(due) {
		return
	}
	g.reactAt = due
	a.after(a.delays.Reaction, func() {
		g.reactAt = time.Time{}
		a.react(g)
	})
}

// react is one pass of Auto Scaling's control loop.
func (a *AWS) react(g *group) {
	if a.groups[g.Name] != g {
		return
	}
	a.replaceUnhealthy(g)
	a.refresh(g)
	a.scaleOut(g)
	if a.switches.RefillRacesReturn {
		a.fillPool(g)
	}
	a.scaleIn(g)
	a.fillPool(g)
	a.trimPool(g)
	a.rebalance(g)
}

// backOff puts off one kind of launch until the next attempt is due.
func (a *AWS) backOff(g *group, until *time.Time) {
	*until = a.now.Add(a.delays.Retry)
	a.after(a.delays.Retry, func() { a.react(g) })
}

func (a *AWS) setDesired(g *group, desired int) error {
	switch {
	case desired > g.Max:
		return invalid("New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", desired, g.Max)
	case desired < g.Min:
		return invalid("New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", desired, g.Min)
	case desired > g.Desired:
		g.launchAfter = time.Time{}
	}
	g.Desired = desired
	a.stir(g)
	return nil
}

func (a *AWS) scaleOut(g *group) {
	if g.suspended(ProcessLaunch) || a.now.Before(g.launchAfter) {
		return
	}
	failed := map[string]bool{}
	for missing := g.Desired - g.capacity(); missing > 0; {
		in := a.warmStart(g)
		if in == nil {
			in = a.launchAnywhere(g, ColdLaunch, failed)
		}
		if in == nil {
			a.backOff(g, &g.launchAfter)
			return
		}
		missing -= in.units()
	}
}

func (a *AWS) scaleIn(g *group) {
	surplus, reason := g.capacity()-g.Desired, ReasonScaleIn
	if extra := g.rebalanceNew; extra != nil && extra.State.pending() {
		surplus -= extra.units()
	} else if extra != nil {
		g.rebalanceNew = nil
		if extra.State == InService {
			reason = ReasonRebalance
		}
	}
	for surplus > 0 && !g.suspended(ProcessTerminate) {
		victim := a.chooseVictim(g, surplus)
		if victim == nil {
			a.reportBlocked(g)
			return
		}
		surplus -= victim.units()
		if reason == ReasonScaleIn && a.canReturn(victim) {
			a.returnToPool(victim, reason)
		} else {
			a.terminate(victim, reason)
		}
		reason = ReasonScaleIn
	}
	g.blocked = false
}

// chooseVictim picks, among unprotected instances that fit in the surplus, the
// oldest of the fullest zone.
func (a *AWS) chooseVictim(g *group, surplus int) *instance {
	candidates := slices.DeleteFunc(g.where(State.active), func(in *instance) bool {
		return in.Protected || in.units() > surplus || a.switches.ScaleInSparesPending && in.State.pending()
	})
	isPending := func(in *instance) bool { return in.State.pending() }
	if a.switches.ScaleInPrefersPending && slices.ContainsFunc(candidates, isPending) {
		candidates = slices.DeleteFunc(candidates, func(in *instance) bool { return !isPending(in) })
	}
	return oldestOfFullestZone(candidates, g.zoneSizes(State.active))
}

func oldestOfFullestZone(candidates []*instance, sizes map[string]int) *instance {
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(x, y *instance) int {
		return cmp.Or(sizes[y.Zone]-sizes[x.Zone], cmp.Compare(x.ID, y.ID))
	})
}

func (a *AWS) reportBlocked(g *group) {
	if g.blocked || slices.ContainsFunc(g.where(State.active), func(in *instance) bool { return !in.Protected }) {
		return
	}
	g.blocked = true
	a.reportActivity(g, "", allProtected, activityCancelled, allProtected)
}

func (a *AWS) protect(g *group, ids []string, protected bool) error {
	for _, id := range ids {
		in := a.instances[id]
		switch {
		case in == nil || in.group != g || in.State.gone():
			return invalid("The instance %s is not part of Auto Scaling group %s.", id, g.Name)
		case in.State != InService && in.State != EnteringStandby && in.State != Standby:
			return invalid("The instance %s is not in InService or EnteringStandby or Standby.", id)
		}
	}
	for _, id := range ids {
		a.instances[id].Protected = protected
	}
	a.stir(g)
	return nil
}
