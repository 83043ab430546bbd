package cloud_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/simulator"
)

func TestLookupsGrowWithPagesAndSurviveAnUnknownID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aws := simulator.New(simulator.Options{})
		aws.AddGroup(simulator.Group{Name: "web", Desired: 300})
		aws.Inject(simulator.Fault{Latency: 30 * time.Millisecond})
		lookups := cloud.NewLookups(cloud.NewSimulated(aws.HTTPClient(), aws.Region(), cloud.Options{}))
		want := map[string]cloud.MachineState{"i-0123456789unknown": ""}
		for _, id := range aws.Group("web").IDs(simulator.InService) {
			want[id] = cloud.MachineRunning
		}
		var wg sync.WaitGroup
		for id, state := range want {
			wg.Go(func() {
				if got, err := lookups.Machine(t.Context(), cloud.InstanceID(id)); err != nil || got.State != state {
					t.Errorf("%s is %q (%v), want %q", id, got.State, err, state)
				}
			})
		}
		wg.Wait()
		if calls := aws.Calls("DescribeInstances"); calls > 3 {
			t.Errorf("301 lookups took %d calls", calls)
		}
	})
}

func TestAWarmStartDoesNotMakeAMachineYounger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		aws := simulator.New(simulator.Options{})
		aws.AddGroup(simulator.Group{Name: "web", Pool: simulator.FixedPool(simulator.PoolStopped, 1)})
		id := cloud.InstanceID(aws.Group("web").Warm[0].ID)
		time.Sleep(time.Hour)
		if err := aws.SetDesired("web", 1); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		machines, err := cloud.NewSimulated(aws.HTTPClient(), aws.Region(), cloud.Options{}).Machines(t.Context(), id)
		if m := machines[id]; err != nil || aws.Instance(string(id)).LaunchTime.Sub(m.BornAt) < time.Hour || m.BornAt.IsZero() {
			t.Errorf("got %+v, %v; want an hour between birth and start", m, err)
		}
	})
}
