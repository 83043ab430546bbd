package simulator_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func TestRefusals(t *testing.T) {
	for effect, codes := range map[sim.Effect][2]string{
		sim.Throttle: {"Throttling", "RequestLimitExceeded"},
		sim.Deny:     {"AccessDenied", "UnauthorizedOperation"},
		sim.Outage:   {"ServiceUnavailable", "ServiceUnavailable"},
	} {
		w := newWorld(t, sim.Switches{}, sim.Group{})
		stop := w.Inject(sim.Fault{Effect: effect, Actions: []string{"SetDesiredCapacity", "DescribeImages"}})
		refused(t, w.resize(1), codes[0])
		refused(t, failure(w.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{})), codes[1])
		equal(t, "desired", *w.describe().DesiredCapacity, 0)
		stop()
		succeeds(t, w.resize(1))
		equal(t, "calls and writes", []int{w.Calls("SetDesiredCapacity"), len(w.Writes())}, []int{2, 1})
	}
}

func (w *world) successes(calls int) (n int) {
	for range calls {
		if w.resize(0) == nil {
			n++
		}
	}
	return n
}

func TestRateLimit(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.LimitRate(sim.AutoScaling, 5, 2)
	w.describe()
	equal(t, "burst, shared with a read", w.successes(10), 4)
	w.clock.Advance(time.Second)
	equal(t, "refill", w.successes(10), 2)
}

func TestProbability(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.Inject(sim.Fault{Effect: sim.Throttle, Probability: 0.25})
	if n := w.successes(200); n < 125 || n > 175 {
		t.Errorf("%d of 200 calls passed, want about 150", n)
	}
}

func TestLatencyAndHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, sim.Switches{}, sim.Group{})
		start := time.Now()
		w.Inject(sim.Fault{Latency: time.Second})
		time.AfterFunc(time.Minute, w.Inject(sim.Fault{Effect: sim.Hang}))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := w.asg.DescribeAutoScalingGroups(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a hanging call gave %v", err)
		}
		succeeds(t, w.resize(1))
		equal(t, "time in the bubble", time.Since(start), 61*time.Second)
	})
}

func TestInterceptorsSurroundTheCall(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	var seen []int
	look := func(call sim.Call) { seen = append(seen, w.Group(call.Group).Desired) }
	w.Before("SetDesiredCapacity", look)
	w.After("SetDesiredCapacity", look)
	w.describe()
	succeeds(t, w.resize(3))
	equal(t, "desired", seen, []int{0, 3})
}

// The SDK resends a write whose reply was lost, which is why the product must not let it.
func TestLostReplyOverASocket(t *testing.T) {
	w := newWorld(t, sim.Switches{RepeatedTerminationDecrements: true}, sim.Group{Desired: 3})
	server := httptest.NewServer(w)
	defer server.Close()
	for _, variable := range w.Env(server.URL) {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv(key, value)
	}
	w.asg = autoscaling.NewFromConfig(must(config.LoadDefaultConfig(t.Context())))
	w.Inject(sim.Fault{Effect: sim.LoseReply, WritesOnly: true, Caller: "simulated", Times: 1})
	succeeds(t, w.terminate(first, true))
	equal(t, "desired", *w.describe().DesiredCapacity, 1)
	equal(t, "writes", each(w.Writes(), func(c sim.Call) []string { return c.Instances }), [][]string{{first}, {first}})
}

func TestConcurrentUse(t *testing.T) {
	w := newWorld(t, sim.Switches{StaleReads: time.Second}, sim.Group{Pool: sim.FixedPool(sim.PoolStopped, 2)})
	var callers sync.WaitGroup
	for size := range int32(4) {
		callers.Go(func() {
			for range 20 {
				stop := w.Inject(sim.Fault{Latency: time.Microsecond})
				equal(t, "error", w.resize(size), nil)
				w.settle()
				w.describe()
				w.activities()
				stop()
			}
		})
	}
	callers.Wait()
	w.clock.Advance(time.Minute)
	equal(t, "in service", len(w.ids(sim.InService)), w.Group("web").Desired)
	equal(t, "calls", w.Calls(), 240)
}
