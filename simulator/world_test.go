package simulator_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	sim "github.com/warmscaler/warmscaler/simulator"
)

const (
	zoneA, zoneB, zoneC = "us-east-1a", "us-east-1b", "us-east-1c"
	validationError     = "ValidationError"
)

var (
	web        = aws.String("web")
	threeZones = []string{zoneA, zoneB, zoneC}
	bootHook   = sim.Hook{Name: "boot", Transition: sim.LaunchingHook, Timeout: 30 * time.Second, DefaultResult: sim.Continue}
	drainHook  = sim.Hook{Name: "drain", Transition: sim.TerminatingHook, Timeout: 30 * time.Second, DefaultResult: sim.Continue}
)

// world is a simulator on a manual clock, with real SDK clients that do not retry.
type world struct {
	*sim.AWS
	tb    testing.TB
	clock sim.Clock
	asg   *autoscaling.Client
	ec2   *ec2.Client
}

func sdkConfig(account *sim.AWS) aws.Config {
	return aws.Config{
		Region: account.Region(), BaseEndpoint: aws.String(sim.InProcessEndpoint), HTTPClient: account.HTTPClient(),
		Credentials: credentials.NewStaticCredentialsProvider("simulated", "simulated", ""), RetryMaxAttempts: 1,
	}
}

// newWorld holds one group, named web.
func newWorld(tb testing.TB, switches sim.Switches, group sim.Group) *world {
	tb.Helper()
	w := &world{tb: tb}
	w.AWS = sim.New(sim.Options{Now: w.clock.Now, Switches: switches})
	w.asg, w.ec2 = autoscaling.NewFromConfig(sdkConfig(w.AWS)), ec2.NewFromConfig(sdkConfig(w.AWS))
	group.Name = *web
	w.AddGroup(group)
	return w
}

func (w *world) settle() { w.clock.Advance(4 * time.Second) }

func (w *world) ids(states ...sim.State) []string { return w.Group(*web).IDs(states...) }

func (w *world) describe() astypes.AutoScalingGroup {
	return must(w.asg.DescribeAutoScalingGroups(w.tb.Context(), &autoscaling.DescribeAutoScalingGroupsInput{
		AutoScalingGroupNames: []string{*web},
	})).AutoScalingGroups[0]
}

func (w *world) activities(filters ...astypes.Filter) []astypes.Activity {
	return must(w.asg.DescribeScalingActivities(w.tb.Context(), &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: web, Filters: filters,
	})).Activities
}

func (w *world) resize(desired int32) error {
	return failure(w.asg.SetDesiredCapacity(w.tb.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: web, DesiredCapacity: &desired}))
}

func (w *world) protect(protected bool, ids ...string) error {
	return failure(w.asg.SetInstanceProtection(w.tb.Context(), &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: web, InstanceIds: ids, ProtectedFromScaleIn: &protected,
	}))
}

func (w *world) terminate(id string, decrement bool) error {
	return failure(w.asg.TerminateInstanceInAutoScalingGroup(w.tb.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: &decrement,
	}))
}

func (w *world) completeFirst(result sim.Result) error {
	return failure(w.asg.CompleteLifecycleAction(w.tb.Context(), &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: web, InstanceId: aws.String(first), LifecycleHookName: aws.String("drain"), LifecycleActionResult: aws.String(string(result)),
	}))
}

// path returns the states that Auto Scaling lists for an instance over 40 seconds.
func (w *world) path(id string) []sim.State {
	var states []sim.State
	for changes, n := uint64(0), 0; n < 800; n++ {
		if w.Changes() != changes {
			changes = w.Changes()
			out := must(w.asg.DescribeAutoScalingInstances(w.tb.Context(), &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{id}}))
			for _, in := range out.AutoScalingInstances {
				states = append(states, sim.State(*in.LifecycleState))
			}
		}
		w.clock.Advance(50 * time.Millisecond)
	}
	return slices.Compact(states)
}

func (w *world) reasons() []sim.Reason {
	return each(w.Departures(), func(d sim.Departure) sim.Reason { return d.Reason })
}

func each[From, To any](from []From, f func(From) To) []To {
	var to []To
	for _, item := range from {
		to = append(to, f(item))
	}
	return to
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func succeeds(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func refused(tb testing.TB, err error, code string) {
	tb.Helper()
	if refusal, ok := errors.AsType[smithy.APIError](err); !ok || refusal.ErrorCode() != code {
		tb.Errorf("got error %v, want %s", err, code)
	}
}
