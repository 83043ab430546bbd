package simulator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func where(name string, values ...string) astypes.Filter {
	return astypes.Filter{Name: &name, Values: values}
}

func (w *world) listGroups(in autoscaling.DescribeAutoScalingGroupsInput) (names []string, pages int) {
	for p := autoscaling.NewDescribeAutoScalingGroupsPaginator(w.asg, &in); p.HasMorePages(); pages++ {
		for _, g := range must(p.NextPage(w.tb.Context())).AutoScalingGroups {
			names = append(names, *g.AutoScalingGroupName)
		}
	}
	return names, pages
}

func TestGroupPages(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	for i := range 120 {
		w.AddGroup(sim.Group{Name: fmt.Sprintf("group-%d", i)})
	}
	names, pages := w.listGroups(autoscaling.DescribeAutoScalingGroupsInput{})
	equal(t, "names", names, w.GroupNames())
	equal(t, "pages", pages, 3)

	w.SetSwitches(sim.Switches{ShortPages: true})
	names, pages = w.listGroups(autoscaling.DescribeAutoScalingGroupsInput{})
	equal(t, "names on short pages", names, w.GroupNames())
	equal(t, "more pages", pages > 3, true)

	for code, in := range map[string][]autoscaling.DescribeAutoScalingGroupsInput{
		validationError:    {{MaxRecords: aws.Int32(101)}, {AutoScalingGroupNames: names[:51]}, {Filters: []astypes.Filter{where("name", "web")}}},
		"InvalidNextToken": {{NextToken: aws.String("?")}},
	} {
		for _, bad := range in {
			refused(t, failure(w.asg.DescribeAutoScalingGroups(t.Context(), &bad)), code)
		}
	}
}

func TestGroupFilters(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Tags: map[string]string{"team": "a<&>"}})
	w.AddGroup(sim.Group{Name: "other", Tags: map[string]string{"team": "b"}, Undiscovered: true})
	for _, tc := range []struct {
		filters []astypes.Filter
		want    []string
	}{
		{[]astypes.Filter{where("tag:team", "a<&>", "b")}, []string{"other", "web"}},
		{[]astypes.Filter{where("tag-key", "team"), where("tag-key", sim.DiscoveryTag)}, []string{"web"}},
		{[]astypes.Filter{where("tag-value", "b")}, []string{"other"}},
		{[]astypes.Filter{where("tag:team", "true")}, nil},
	} {
		names, _ := w.listGroups(autoscaling.DescribeAutoScalingGroupsInput{Filters: tc.filters})
		equal(t, "names", names, tc.want)
	}
}

func TestGroupDescription(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{
		Desired: 1, Suspended: []sim.Process{sim.ProcessAZRebalance}, RetainOnAbandon: true, Operator: "eks.amazonaws.com",
		LaunchTemplate: sim.TemplateRef{Version: "$Latest"},
		Mixed:          &sim.MixedPolicy{SpotPercent: 30, Overrides: []sim.Override{{Requirements: &sim.Requirements{VCPUs: sim.Between(2, 8)}}}},
	})
	g := w.describe()
	policy, in := g.MixedInstancesPolicy, g.Instances[0]
	equal(t, "group", []any{
		*g.Tags[0].Key, *g.SuspendedProcesses[0].ProcessName, string(g.InstanceLifecyclePolicy.RetentionTriggers.TerminateHookAbandon), *g.Operator.Principal,
		g.LaunchTemplate == nil, g.WarmPoolConfiguration == nil,
	}, []any{sim.DiscoveryTag, "AZRebalance", "retain", "eks.amazonaws.com", true, true})
	equal(t, "policy", []any{
		*policy.LaunchTemplate.LaunchTemplateSpecification.Version, *policy.LaunchTemplate.Overrides[0].InstanceRequirements.VCpuCount.Max,
		*policy.InstancesDistribution.OnDemandPercentageAboveBaseCapacity,
	}, []any{"$Latest", int32(8), int32(70)})
	equal(t, "instance", []any{*in.InstanceId, *in.LaunchTemplate.Version, *in.HealthStatus, *in.AvailabilityZone, *in.ProtectedFromScaleIn},
		[]any{first, "1", "Healthy", zoneA, false})

	light := must(w.asg.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{IncludeInstances: aws.Bool(false)}))
	equal(t, "instances left out", len(light.AutoScalingGroups[0].Instances), 0)
}

func TestLaunchConfigurations(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.AddLaunchConfiguration("old", sim.LaunchSpec{InstanceType: "c6i.2xlarge", UserData: "hi", BlockDevices: sim.RootVolume(32)})
	w.AddGroup(sim.Group{Name: "legacy", LaunchConfiguration: "old", Desired: 1})
	c := must(w.asg.DescribeLaunchConfigurations(t.Context(), &autoscaling.DescribeLaunchConfigurationsInput{
		LaunchConfigurationNames: []string{"old", "unknown"},
	})).LaunchConfigurations[0]
	equal(t, "configuration", []any{*c.InstanceType, *c.UserData, *c.BlockDeviceMappings[0].Ebs.VolumeSize}, []any{"c6i.2xlarge", "aGk=", int32(32)})
	equal(t, "root volume", w.Instance(first).RootVolumeGiB, 32)
}

func TestActivitiesListUnfinishedFirstThenNewest(t *testing.T) {
	w := held(t, sim.Switches{}, sim.Group{Hooks: []sim.Hook{drainHook}})
	succeeds(t, w.resize(1))
	w.settle()
	since := w.clock.Now().Format(time.RFC3339)
	succeeds(t, w.resize(2))
	w.settle()
	describe := func(a astypes.Activity) string { return string(a.StatusCode) + " " + *a.Description }
	want := []string{
		"MidTerminatingLifecycleAction Terminating EC2 instance: " + first,
		"Successful Launching a new EC2 instance: " + third,
		"Successful Launching a new EC2 instance: " + second,
	}
	equal(t, "all", each(w.activities(), describe), want)
	equal(t, "by status", each(w.activities(where("Status", "Successful")), describe), want[1:])
	equal(t, "by time", each(w.activities(where("StartTimeLowerBound", since)), describe), want[1:2])
	refused(t, failure(w.asg.DescribeScalingActivities(t.Context(), &autoscaling.DescribeScalingActivitiesInput{
		Filters: []astypes.Filter{where("StartTimeLowerBound", "2026-01-01T00:00:00")},
	})), validationError)
}

func TestStaleReadsGoBackAndForthWithinTheLag(t *testing.T) {
	w := newWorld(t, sim.Switches{StaleReads: 2 * time.Second}, sim.Group{})
	read := func() (seen []int32) {
		for range 30 {
			seen = append(seen, *w.describe().DesiredCapacity)
		}
		return slices.Compact(seen)
	}
	succeeds(t, w.resize(3))
	w.clock.Advance(time.Second)
	if seen := read(); len(seen) < 3 {
		t.Errorf("within the lag, reads gave only %v", seen)
	}
	w.clock.Advance(time.Second)
	equal(t, "after the lag", read(), []int32{3})
}

func BenchmarkListGroups(b *testing.B) {
	w := newWorld(b, sim.Switches{}, sim.Group{Desired: 10})
	for i := range 4999 {
		w.AddGroup(sim.Group{Name: fmt.Sprintf("group-%d", i), Desired: 10})
	}
	for b.Loop() {
		w.listGroups(autoscaling.DescribeAutoScalingGroupsInput{MaxRecords: aws.Int32(100)})
	}
}

func BenchmarkShortHistory(b *testing.B) {
	for b.Loop() {
		var clock sim.Clock
		account := sim.New(sim.Options{Now: clock.Now, Switches: sim.Switches{StaleReads: time.Second}})
		account.AddGroup(sim.Group{Name: "web", Desired: 3, Hooks: []sim.Hook{drainHook}, Pool: sim.FixedPool(sim.PoolStopped, 2)})
		for _, desired := range []int{6, 2, 4, 0} {
			succeeds(b, account.SetDesired("web", desired))
			clock.Advance(time.Minute)
		}
	}
}
