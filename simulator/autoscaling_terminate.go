package simulator

const maxInstancesPerCall = 100

func (a *AWS) terminateInstances(q query) (any, error) {
	batch := q.members("InstanceIds")
	switch {
	case len(batch) == 0 && !q.Has("InstanceId"), len(batch) > 0 && a.switches.BatchTermination == BatchUnsupported:
		return nil, invalid("1 validation error detected: Value null at 'instanceId' failed to satisfy constraint: Member must not be null")
	case len(batch) > 0 && q.Has("InstanceId"):
		return nil, invalid("You can specify either InstanceId or InstanceIds, but not both.")
	case len(batch) > 0:
		return onGroup((*AWS).terminateBatch)(a, q)
	}
	activity, err := a.terminateNamed(a.groups[q.Get("AutoScalingGroupName")], q.Get("InstanceId"), q.flag("ShouldDecrementDesiredCapacity"))
	if err != nil {
		return nil, err
	}
	return struct{ Activity *activityXML }{newActivityXML(activity)}, nil
}

func (a *AWS) terminateBatch(g *group, q query) (any, error) {
	ids, decrement := q.members("InstanceIds"), q.flag("ShouldDecrementDesiredCapacity")
	if err := checkCount("instance ids", ids, maxInstancesPerCall); err != nil {
		return nil, err
	}
	if a.switches.BatchTermination == BatchAtomic {
		spent := 0
		for _, id := range ids {
			cost, err := a.checkTermination(g, id, decrement, spent)
			if err != nil {
				return nil, err
			}
			spent += cost
		}
	}
	var activities []*Activity
	for _, id := range ids {
		activity, err := a.terminateNamed(g, id, decrement)
		if err != nil && a.switches.BatchTermination != BatchPartial {
			return nil, err
		}
		if err != nil {
			activity = a.reportActivity(g, "", "Terminating EC2 instance: "+id, activityFailed, err.Error())
		}
		activities = append(activities, activity)
	}
	return struct {
		Activities []*activityXML `xml:"Activities>member"`
	}{convert(activities, newActivityXML)}, nil
}

// checkTermination returns what a termination takes off desired capacity, given
// that earlier ones of its batch take spent. A nil group stands for any.
func (a *AWS) checkTermination(g *group, id string, decrement bool, spent int) (cost int, err error) {
	in := a.instances[id]
	switch {
	case in == nil || in.State.gone() || !matches(g, in.group):
		return 0, invalid("Instance Id not found - No managed instance found for instance ID: %s", id)
	case in.State.retained() && decrement:
		return 0, invalid("The instance %s is retained, so the desired capacity cannot be decremented.", id)
	case in.State.Warmed() && !in.State.retained():
		return 0, invalid("The instance %s is in a warm pool and cannot be terminated with this operation.", id)
	case in.State.pending() || in.State == EnteringStandby:
		return 0, refuse("ScalingActivityInProgress", "Scaling activity is in progress for instance %s and blocks this action", id)
	case !decrement || in.State.terminating() && !a.switches.RepeatedTerminationDecrements:
		return 0, nil
	}
	cost = in.units()
	if a.switches.DecrementIgnoresWeight {
		cost = 1
	}
	if in.group.Desired-spent-cost < in.group.Min {
		return 0, invalid("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate group's min size constraint. "+
			"Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.", in.group.Min)
	}
	return cost, nil
}

func (a *AWS) terminateNamed(g *group, id string, decrement bool) (*Activity, error) {
	cost, err := a.checkTermination(g, id, decrement, 0)
	if err != nil {
		return nil, err
	}
	in := a.instances[id]
	in.group.Desired -= cost
	a.stir(in.group)
	switch {
	case in.State.terminating():
	case decrement && a.switches.TerminationReturnsToPool && a.canReturn(in):
		a.returnToPool(in, ReasonNamed)
	default:
		a.terminate(in, ReasonNamed)
	}
	return in.group.activities[in.activity], nil
}
