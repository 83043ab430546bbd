package simulator

import "time"

// The methods here stand for other clients of the account. They meet the same
// rules as calls over HTTP, but no faults, and are not counted or logged.

// SetDesired sets a group's desired capacity.
func (a *AWS) SetDesired(name string, desired int) error {
	a.lock()
	defer a.unlock()
	return a.setDesired(mustFind(a.groups, "group", name), desired)
}

// Protect sets or clears an instance's protection from scale-in.
func (a *AWS) Protect(id string, protected bool) error {
	a.lock()
	defer a.unlock()
	return a.protect(mustFind(a.instances, "instance", id).group, []string{id}, protected)
}

// Terminate terminates an instance by name.
func (a *AWS) Terminate(id string, decrement bool) error {
	a.lock()
	defer a.unlock()
	_, err := a.terminateNamed(nil, id, decrement)
	return err
}

// CompleteAction completes a hook's action on an instance.
func (a *AWS) CompleteAction(id, hook string, result Result) error {
	a.lock()
	defer a.unlock()
	in, act, err := a.findAction(mustFind(a.instances, "instance", id).group, hook, id, "")
	if err != nil {
		return err
	}
	a.endAction(in, act, ActionCompleted, result)
	return nil
}

// EnterStandby moves an instance in service to Standby.
func (a *AWS) EnterStandby(id string, decrement bool) error {
	a.lock()
	defer a.unlock()
	in := mustFind(a.instances, "instance", id)
	if in.State != InService {
		return invalid("The instance %s is not in InService.", id)
	}
	if decrement {
		if err := a.setDesired(in.group, in.group.Desired-in.units()); err != nil {
			return err
		}
	}
	in.Target = Standby
	a.setState(in, EnteringStandby)
	a.then(in, a.delays.Transition, func() { a.setState(in, Standby) })
	return nil
}

// ExitStandby puts an instance back in service and raises desired capacity.
func (a *AWS) ExitStandby(id string) error {
	a.lock()
	defer a.unlock()
	in := mustFind(a.instances, "instance", id)
	if in.State != Standby {
		return invalid("The instance %s is not in Standby.", id)
	}
	if err := a.setDesired(in.group, in.group.Desired+in.units()); err != nil {
		return err
	}
	in.Target, in.Protected = InService, false
	a.setState(in, Pending)
	a.then(in, a.delays.Transition, func() { a.enterService(in) })
	return nil
}

// LaunchNow puts up to n new instances in service at once, as far as the group
// is short of its desired capacity, and returns their ids. It skips delays,
// hooks, suspension and injected failures, so that a test can land a launch at
// an exact moment.
func (a *AWS) LaunchNow(name string, n int) []string {
	a.lock()
	defer a.unlock()
	g := mustFind(a.groups, "group", name)
	var ids []string
	for len(ids) < n && g.capacity() < g.Desired {
		in := a.conjure(g, State.active)
		a.beginActivity(in, ColdLaunch.description(), causeCapacity)
		a.enterService(in)
		ids = append(ids, in.ID)
	}
	return ids
}

// ReactNow makes Auto Scaling act on a group at once, without waiting to retry
// a launch or to rebalance. What it launches is Pending as usual.
func (a *AWS) ReactNow(name string) {
	a.lock()
	defer a.unlock()
	g := mustFind(a.groups, "group", name)
	g.launchAfter, g.refillAfter, g.rebalanceAt = time.Time{}, time.Time{}, a.now
	a.react(g)
}
