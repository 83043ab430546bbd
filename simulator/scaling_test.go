package simulator_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func (w *world) zones() []string {
	return each(w.ids(sim.InService), func(id string) string { return w.Instance(id).Zone })
}

func TestScaleInTakesTheOldestUnprotectedOfTheFullestZone(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 5, Zones: []string{zoneA, zoneB}})
	succeeds(t, w.protect(true, first))
	succeeds(t, w.resize(4))
	w.settle()
	equal(t, "departures", each(w.Departures(), func(d sim.Departure) string { return d.Instance }), []string{third})
	refused(t, w.resize(11), validationError)
}

func TestProtectionLeavesAStandingSurplus(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 2, ProtectNewInstances: true})
	succeeds(t, w.resize(1))
	w.settle()
	equal(t, "in service", w.ids(sim.InService), []string{first, second})
	equal(t, "status", w.activities()[0].StatusCode, "Cancelled")

	refused(t, w.protect(false, first, "i-unknown"), validationError)
	succeeds(t, w.protect(false, second))
	w.settle()
	equal(t, "in service later", w.ids(sim.InService), []string{first})
}

func TestScaleInWithAPendingInstance(t *testing.T) {
	for name, tc := range map[string]struct {
		switches sim.Switches
		protect  bool
		want     []string
	}{
		"oldest":                  {want: []string{second}},
		"pending preferred":       {switches: sim.Switches{ScaleInPrefersPending: true}, want: []string{first}},
		"pending alone is open":   {protect: true, want: []string{first}},
		"pending spared for once": {switches: sim.Switches{ScaleInSparesPending: true}, protect: true, want: []string{first, second}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.switches, sim.Group{Desired: 1, Hooks: []sim.Hook{bootHook}})
			succeeds(t, w.protect(tc.protect, first))
			succeeds(t, w.resize(2))
			w.settle()
			refused(t, w.protect(true, second), validationError)
			refused(t, w.terminate(second, true), "ScalingActivityInProgress")
			succeeds(t, w.resize(1))
			w.settle()
			equal(t, "left", w.ids(sim.InService, sim.PendingWait), tc.want)
		})
	}
}

func TestRepeatedTermination(t *testing.T) {
	for again, want := range map[bool]int32{false: 2, true: 1} {
		w := newWorld(t, sim.Switches{RepeatedTerminationDecrements: again}, sim.Group{Desired: 3, Hooks: []sim.Hook{drainHook}})
		succeeds(t, w.terminate(first, true))
		succeeds(t, w.terminate(first, true))
		equal(t, "desired", *w.describe().DesiredCapacity, want)
		w.clock.Advance(time.Minute)
		refused(t, w.terminate(first, true), validationError)
	}
}

func TestBatchTermination(t *testing.T) {
	for mode, tc := range map[sim.BatchMode]struct {
		desired  int
		statuses []string
	}{
		sim.BatchAtomic:       {desired: 3},
		sim.BatchUnsupported:  {desired: 3},
		sim.BatchStopsAtError: {desired: 2},
		sim.BatchPartial:      {1, []string{"InProgress", "Failed", "InProgress"}},
	} {
		w := newWorld(t, sim.Switches{BatchTermination: mode}, sim.Group{Desired: 3})
		out, err := w.asg.TerminateInstanceInAutoScalingGroup(t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			AutoScalingGroupName: web, InstanceIds: []string{first, "i-unknown", third}, ShouldDecrementDesiredCapacity: aws.Bool(true),
		})
		equal(t, "desired", w.Group("web").Desired, tc.desired)
		if tc.statuses == nil {
			refused(t, err, validationError)
			continue
		}
		succeeds(t, err)
		equal(t, "statuses", each(out.Activities, func(a astypes.Activity) string { return string(a.StatusCode) }), tc.statuses)
	}
}

func TestABatchCannotPassTheMinimum(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Min: 1, Desired: 2})
	refused(t, failure(w.asg.TerminateInstanceInAutoScalingGroup(t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		AutoScalingGroupName: web, InstanceIds: []string{first, second}, ShouldDecrementDesiredCapacity: aws.Bool(true),
	})), validationError)
	equal(t, "departures", w.reasons(), nil)
}

func TestWeights(t *testing.T) {
	for name, group := range map[string]sim.Group{
		"weights": {Mixed: &sim.MixedPolicy{Overrides: []sim.Override{{InstanceType: "m5.xlarge", Weight: 4}}}},
		"vcpu":    {CapacityType: "vcpu", Mixed: &sim.MixedPolicy{Overrides: []sim.Override{{Requirements: &sim.Requirements{VCPUs: sim.Between(4, 4)}}}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, sim.Switches{}, group)
			succeeds(t, w.resize(9))
			w.settle()
			equal(t, "weights", each(w.describe().Instances, func(in astypes.Instance) string { return *in.WeightedCapacity }), []string{"4", "4", "4"})
			succeeds(t, w.terminate(first, true))
			equal(t, "desired", w.Group("web").Desired, 5)
			w.SetSwitches(sim.Switches{DecrementIgnoresWeight: true})
			succeeds(t, w.terminate(second, true))
			equal(t, "desired, ignoring weight", w.Group("web").Desired, 4)
		})
	}
}

func TestFailedLaunchesAreRetried(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	stop := w.FailLaunches(sim.LaunchFailure{Group: "web"})
	succeeds(t, w.resize(2))
	w.clock.Advance(6 * time.Second)
	failed := w.activities()
	equal(t, "attempts", len(failed), 2)
	equal(t, "message", *failed[0].StatusMessage, "Could not launch On-Demand Instances. InsufficientInstanceCapacity - We currently do not have "+
		"sufficient m5.large capacity in the Availability Zone you requested (us-east-1a). Launching EC2 instance failed.")
	equal(t, "landed", w.LaunchNow("web", 1), []string{first})
	stop()
	w.clock.Advance(6 * time.Second)
	equal(t, "in service", w.ids(sim.InService), []string{first, second})
}

func TestLaunchesFallBackToOtherTypesAndZones(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Zones: threeZones, Mixed: &sim.MixedPolicy{
		Overrides: []sim.Override{{InstanceType: "m5.large"}, {InstanceType: "m6i.large"}}, OnDemandBase: 1, SpotPercent: 100,
	}})
	w.FailLaunches(sim.LaunchFailure{Zone: zoneA})
	w.FailLaunches(sim.LaunchFailure{InstanceType: "m5.large"})
	succeeds(t, w.resize(3))
	w.settle()
	equal(t, "zones", w.zones(), []string{zoneB, zoneC, zoneB})
	equal(t, "type", w.Instance(first).Type, "m6i.large")
	equal(t, "spot", each(w.Instances(), func(in sim.Instance) bool { return in.Spot }), []bool{false, true, true})
}

func TestADeletedImageFailsLaunches(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.DeleteImage(sim.ImageAL2023)
	succeeds(t, w.resize(1))
	w.settle()
	if got := *w.activities()[0].StatusMessage; !strings.HasPrefix(got, "The image id '["+sim.ImageAL2023+"]' does not exist") {
		t.Errorf("got message %q", got)
	}
}

func TestSuspendedProcesses(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 2, Suspended: []sim.Process{sim.ProcessLaunch, sim.ProcessTerminate}})
	for _, desired := range []int32{5, 1} {
		succeeds(t, w.resize(desired))
		w.settle()
		equal(t, "in service", w.ids(sim.InService), []string{first, second})
	}
}

func TestLaunchInstances(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Zones: threeZones})
	launch := func(token string, n int32, zones ...string) (*autoscaling.LaunchInstancesOutput, error) {
		return w.asg.LaunchInstances(t.Context(), &autoscaling.LaunchInstancesInput{
			AutoScalingGroupName: web, ClientToken: &token, RequestedCapacity: &n, AvailabilityZones: zones,
		})
	}
	w.FailLaunches(sim.LaunchFailure{Zone: zoneC, After: 2})
	for range 2 {
		out := must(launch("a", 3, zoneC))
		equal(t, "ids", out.Instances[0].InstanceIds, []string{first, second})
		equal(t, "error", *out.Errors[0].ErrorCode+" "+*out.Errors[0].AvailabilityZoneId, "InsufficientInstanceCapacity use1-az3")
	}
	w.settle()
	equal(t, "zones", w.zones(), []string{zoneC, zoneC})
	equal(t, "desired", w.Group("web").Desired, 2)

	refused(t, failure(launch("a", 1, zoneC)), "IdempotentParameterMismatch")
	refused(t, failure(launch("b", 1)), validationError)
	refused(t, failure(launch("c", 9, zoneA)), validationError)
	w.UpdateGroup("web", func(g *sim.Group) { g.Pool = &sim.WarmPool{} })
	refused(t, failure(launch("d", 1, zoneA)), "UnsupportedOperation")
}

func TestAShorterReactionAppliesToTheNextChange(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.settle()
	w.SetDelays(sim.Delays{Reaction: time.Hour})
	succeeds(t, w.resize(1))
	w.settle()
	equal(t, "in service", w.ids(sim.InService), nil)
	w.SetDelays(sim.Delays{})
	succeeds(t, w.resize(2))
	w.settle()
	equal(t, "in service later", w.ids(sim.InService), []string{first, second})
}
