package inspect_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warmscaler/warmscaler/inspect"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
)

func BenchmarkStatus(b *testing.B) {
	onFleets(b, func(t inspect.Target) int {
		status, err := inspect.ReadStatus(b.Context(), t)
		if err != nil {
			b.Fatal(err)
		}
		return len(status.Groups)
	})
}

func BenchmarkDoctor(b *testing.B) {
	onFleets(b, func(t inspect.Target) int { return inspect.Diagnose(b.Context(), t).Groups })
}

// onFleets times a command on groups of ten Nodes, each with its own launch
// template and a fifth of them with a pool, at 30 ms for each simulated AWS call.
func onFleets(b *testing.B, command func(inspect.Target) (groups int)) {
	for _, groups := range []int{5, 500} {
		b.Run(fmt.Sprint(groups, " groups"), func(b *testing.B) {
			aws := simulator.New(simulator.Options{})
			for i := range groups {
				g := simulator.Group{Name: fmt.Sprint("group-", i), Desired: 10, Spec: &simulator.LaunchSpec{UserData: fencedUserData}}
				if i%5 == 0 {
					g.Pool = simulator.FixedPool(simulator.PoolStopped, 2)
				}
				aws.AddGroup(g)
			}
			var objects []runtime.Object
			for _, instance := range aws.Instances() {
				if instance.State == simulator.InService {
					objects = append(objects, &corev1.Node{
						ObjectMeta: metav1.ObjectMeta{Name: instance.ID},
						Spec:       corev1.NodeSpec{ProviderID: instance.ProviderID()},
						Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
					})
				}
			}
			client := kube.NewCluster(objects...).Client()
			answerReviews(client, func(inspect.Permission) bool { return false })
			aws.Inject(simulator.Fault{Latency: 30 * time.Millisecond})

			for b.Loop() {
				// Like a new process, a new client has its whole burst of calls.
				if got := command(targetOf(aws, client)); got != groups {
					b.Fatalf("saw %d groups", got)
				}
			}
			b.ReportMetric(float64(aws.Calls())/float64(b.N), "calls/op")
		})
	}
}
