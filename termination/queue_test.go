package termination_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/nodemarks"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/nodes"
	"github.com/warmscaler/warmscaler/simulator/workload"
	"github.com/warmscaler/warmscaler/termination"
)

func spotWarning(id string, at time.Time) string {
	return fmt.Sprintf(`{"source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","time":%q,"detail":{"instance-id":%q,"instance-action":"terminate"}}`, at.Format(time.RFC3339), id)
}

func TestASpotWarningMovesTheVolumeBeforeTheReclaim(t *testing.T) {
	t.Run("at once", func(t *testing.T) {
		simulate(t, setup{queue: true}, func(w *world) {
			h := w.database()
			w.AWS.InterruptSpot(h.id)
			w.moved(h, 3*time.Second)
			w.awaitNodeGone(h, 3*time.Minute)
			w.expect(len(w.AWS.Messages()) == 0, "left on the queue: %v", w.AWS.Messages())
		})
	})
	t.Run("past a budget and a long grace period, in mid-drain, with duplicates", func(t *testing.T) {
		simulate(t, setup{queue: true}, func(w *world) {
			h := w.database(func(p *corev1.PodTemplateSpec) {
				p.Spec.TerminationGracePeriodSeconds = new(int64(600))
				p.Annotations = map[string]string{nodes.StopAfterAnnotation: "1h"}
			})
			w.Create(workload.Budget("db", 1))
			w.terminate(h)
			w.staysHeld(h, 5*time.Minute)
			w.AWS.InterruptSpot(h.id)
			w.staysHeld(h, 50*time.Second)
			w.AWS.SendMessage(spotWarning(h.id, time.Now()))
			w.expect(w.runsOn("db-0") == h.name, "the budget got less than its minute")
			w.released(h, 45*time.Second)
		})
	})
	t.Run("though the process dies before it has acted", func(t *testing.T) {
		simulate(t, setup{queue: true}, func(w *world) {
			h := w.database()
			w.replica.Kube.CutOff()
			w.AWS.InterruptSpot(h.id)
			time.Sleep(time.Second)
			w.replica.Kill()
			w.start()
			w.moved(h, 40*time.Second)
		})
	})
}

func TestAFalseSpotWarningIsUndone(t *testing.T) {
	simulate(t, setup{queue: true}, func(w *world) {
		h := w.oldest()
		w.AWS.SendMessage(spotWarning(h.id, time.Now()))
		w.awaitFence(h)
		w.within(8*time.Minute, "the fence goes", func() bool { return !nodemarks.Has(w.node(h), nodemarks.Termination) })
		w.expect(len(w.AWS.Departures()) == 0, "the instance was terminated")
	})
}

func TestALifecycleEventSkipsThePoll(t *testing.T) {
	simulate(t, setup{queue: true, group: simulator.Group{Desired: 3}}, func(w *world) {
		for _, id := range w.AWS.Group(group).IDs(simulator.InService) {
			w.Check(w.AWS.Terminate(id, true))
			w.within(time.Second, "the fence goes up", func() bool { return w.tainted(w.host(id), termination.Taint) })
			time.Sleep(31 * time.Second)
		}
	})
}

func TestOddMessagesDoNoHarm(t *testing.T) {
	simulate(t, setup{queue: true}, func(w *world) {
		h := w.database()
		for _, body := range []string{
			"not JSON", "null", "[]", `{"detail":7}`, `{"time":"soon"}`,
			`{"Event":"autoscaling:TEST_NOTIFICATION","AutoScalingGroupName":"web"}`,
			spotWarning("i-0000000000foreign", time.Now()),
			spotWarning(h.id, time.Now().Add(-time.Hour)),
			`{"source":"aws.ec2","detail-type":"EC2 Instance Rebalance Recommendation","detail":{"instance-id":"` + h.id + `"}}`,
			`{"source":"aws.ec2","detail-type":"EC2 Instance State-change Notification","detail":{"instance-id":"` + h.id + `","state":"terminated"}}`,
			`{"AutoScalingGroupName":"web","LifecycleTransition":"autoscaling:EC2_INSTANCE_TERMINATING","EC2InstanceId":"` + h.id + `"}`,
		} {
			w.AWS.SendMessage(body)
		}
		time.Sleep(time.Minute)
		w.expect(len(w.AWS.Messages()) == 0, "left on the queue: %v", w.AWS.Messages())
		w.expect(!w.told("Draining") && !w.told("InstanceDown") && w.runsOn("db-0") == h.name, "the node was disturbed")
	})
}

func TestADeniedQueueCostsOnlySpeed(t *testing.T) {
	simulate(t, setup{queue: true}, func(w *world) {
		h := w.database()
		w.AWS.Inject(simulator.Fault{Service: simulator.SQS, Effect: simulator.Deny})
		time.Sleep(5 * time.Minute)
		w.terminate(h)
		w.released(h, time.Minute)
		w.expect(w.AWS.Calls("ReceiveMessage") < 20, "the queue was asked %d times", w.AWS.Calls("ReceiveMessage"))
	})
}
