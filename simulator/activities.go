package simulator

import (
	"fmt"
	"time"
)

const (
	activityInProgress     = "InProgress"
	activityMidLaunch      = "MidLifecycleAction"
	activityMidTermination = "MidTerminatingLifecycleAction"
	activitySuccessful     = "Successful"
	activityFailed         = "Failed"
	activityCancelled      = "Cancelled"
)

// Activity is a scaling activity.
type Activity struct {
	ID, Group          string
	Zone               string
	Description, Cause string
	Status, Message    string
	Start, End         time.Time // End is zero until it has finished
}

func (a *AWS) newActivity(g *group, zone, description, cause string) *Activity {
	return &Activity{
		ID: a.newUUID(), Group: g.Name, Zone: zone, Description: description, Status: activityInProgress, Start: a.now,
		Cause: fmt.Sprintf("At %s an activity was started for this reason: %s.", a.now.UTC().Format(time.RFC3339), cause),
	}
}

func (a *AWS) beginActivity(in *instance, description, cause string) {
	g := in.group
	in.activity = len(g.activities)
	g.activities = append(g.activities, a.newActivity(g, in.Zone, description+": "+in.ID, cause))
	a.touch(g)
}

// updateActivity edits the instance's activity, if it has an unfinished one.
func (a *AWS) updateActivity(in *instance, edit func(*Activity)) {
	g := in.group
	if in.activity < 0 || !g.activities[in.activity].End.IsZero() {
		return
	}
	updated := *g.activities[in.activity]
	edit(&updated)
	g.activities[in.activity] = &updated
	a.touch(g)
}

func (a *AWS) endActivity(in *instance, status, message string) {
	a.updateActivity(in, func(activity *Activity) { activity.end(a.now, status, message) })
}

// reportActivity records an activity that ends as it begins.
func (a *AWS) reportActivity(g *group, zone, description, status, message string) *Activity {
	activity := a.newActivity(g, zone, description, causeCapacity)
	activity.end(a.now, status, message)
	g.activities = append(g.activities, activity)
	a.touch(g)
	return activity
}

func (activity *Activity) end(now time.Time, status, message string) {
	activity.Status, activity.Message, activity.End = status, message, now
	if message != "" && message != activity.Description {
		activity.Description += ".  Status Reason: " + message
	}
}
