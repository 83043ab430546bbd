package termination_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
	"github.com/warmscaler/warmscaler/simulator/nodes"
	"github.com/warmscaler/warmscaler/simulator/workload"
)

func TestEveryHoldEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		pod         func(*corev1.PodTemplateSpec)
		trouble     func(*world, host)
		least, most time.Duration
		outcome     string
		left        []string
	}{
		"a dead CSI controller": {
			trouble: func(w *world, _ host) { w.Fleet.StallAttacher() },
			least:   time.Minute, most: time.Minute + seen + 2*time.Second, outcome: "deadline", left: []string{"data-db-0"},
		},
		"a dead CSI controller after a slow drain": {
			trouble: func(w *world, _ host) { w.Fleet.StallAttacher(); w.Create(workload.Budget("db", 1)) },
			least:   3 * time.Minute, most: 3*time.Minute + seen, outcome: "deadline", left: []string{"data-db-0"},
		},
		"a pod with a finalizer": {
			pod:  func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/never"} },
			most: seen + 3*time.Second, outcome: "clean",
		},
		"a kubelet that does not answer": {
			trouble: func(w *world, h host) { w.Fleet.Partition(h.id) },
			least:   90 * time.Second, most: 90*time.Second + seen + 3*time.Second, outcome: "stuck", left: []string{"db-0", "data-db-0"},
		},
		"a pod that tolerates everything and keeps returning": {
			pod: func(p *corev1.PodTemplateSpec) { p.Spec.Tolerations = tolerateAll },
			trouble: func(w *world, _ host) {
				w.AWS.UpdateGroup(group, func(g *simulator.Group) { g.Suspended = []simulator.Process{simulator.ProcessLaunch} })
			},
			most: seen + 5*time.Second, outcome: "stuck", left: []string{"db-0", "data-db-0"},
		},
		"a cluster that never answers": {
			trouble: func(w *world, _ host) { w.replica.Kube.CutOff() },
			least:   3 * time.Minute, most: 3*time.Minute + seen, outcome: "deadline", left: []string{"db-0", "data-db-0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := hurried()
			g.Desired = 1
			simulate(t, setup{group: g}, func(w *world) {
				h := w.database(func(p *corev1.PodTemplateSpec) {
					if tc.pod != nil {
						tc.pod(p)
					}
				})
				if tc.trouble != nil {
					tc.trouble(w, h)
				}
				w.Check(w.AWS.Terminate(h.id, false))
				a := w.released(h, 5*time.Minute, tc.left...)
				w.expect(lasted(a, tc.least, tc.most), "held for %v, want %v to %v", a.Ended.Sub(a.Started), tc.least, tc.most)
				w.counted(tc.outcome, 1)
			})
		})
	}
}

func impatientHook(pairs ...string) simulator.Group {
	g := tagged(append(pairs, "termination-hook", "mine")...)
	g.Hooks = []simulator.Hook{{Name: "mine", Transition: simulator.TerminatingHook, Timeout: 30 * time.Second}}
	return g
}

func TestTheDeadlineStaysBelowTheHooksCap(t *testing.T) {
	simulate(t, setup{group: impatientHook("drain-timeout", "7 days")}, func(w *world) {
		h := w.database()
		w.Create(workload.Budget("db", 1))
		w.terminate(h)
		a := w.released(h, time.Hour)
		w.expect(lasted(a, 40*time.Minute, 45*time.Minute), "held for %v of the 50 minutes that the hook allows", a.Ended.Sub(a.Started))
	})
}

func TestHeartbeatsOutliveAHungClusterAndThrottling(t *testing.T) {
	const n = 500
	g := impatientHook()
	g.Desired = n
	simulate(t, setup{group: g, machine: func(m *nodes.Machine) { m.NeverRegisters = true }}, func(w *world) {
		hang := make(chan struct{})
		defer close(hang)
		w.replica.Kube.Before(func(kube.Request) error { <-hang; return nil })
		// They need 17 calls a second at the very least.
		w.AWS.LimitRate(simulator.AutoScaling, 200, 40)
		w.AWS.Inject(simulator.Fault{Actions: []string{"RecordLifecycleActionHeartbeat"}, Effect: simulator.Outage, Probability: 0.02})
		w.Check(w.AWS.SetDesired(group, 0))
		time.Sleep(2 * time.Minute)
		open := 0
		for _, a := range w.AWS.HookActions() {
			if a.Outcome == simulator.ActionOpen {
				open++
			}
		}
		w.expect(open == n, "%d of %d holds are still open", open, n)
	})
}

func TestBlockedNodesDelayNoOther(t *testing.T) {
	const blocked = 60
	simulate(t, setup{group: simulator.Group{Desired: blocked + 2}}, func(w *world) {
		ids := w.AWS.Group(group).IDs(simulator.InService)
		empty, laden := w.host(ids[0]), w.host(ids[1])
		for n := range 20 {
			volume, claim := workload.Volume(fmt.Sprint("v", n), zone)
			w.Create(volume, claim)
			w.pin(laden, claim.Name, func(p *corev1.Pod) { workload.Mount(&p.Spec, claim.Name) })
		}
		for _, id := range ids[2:] {
			w.pin(w.host(id), id)
		}
		w.replica.Kube.Before(func(r kube.Request) error {
			if r.Resource == "pods/eviction" && r.Name[0] == 'i' {
				<-w.t.Context().Done()
			}
			return nil
		})
		for _, id := range ids[2:] {
			w.Check(w.AWS.Terminate(id, true))
		}
		time.Sleep(2 * seen)
		w.scaleDown(empty)
		w.scaleDown(laden)
		w.released(empty, 3*time.Second)
		w.within(10*time.Second, "the volumes detach", func() bool { return len(w.volumesOn(laden.name)) == 0 })
		w.released(laden, time.Second)
		w.expect(w.metric("warmscaler_termination_holds") == blocked, "%v are held, want %d", w.metric("warmscaler_termination_holds"), blocked)
	})
}

func TestTwoHundredHoldsWaitForNoLimitOfOurs(t *testing.T) {
	const n = 200
	simulate(t, setup{group: simulator.Group{Desired: n}}, func(w *world) {
		w.AWS.Inject(simulator.Fault{Latency: 30 * time.Millisecond})
		var detaches []func()
		for _, id := range w.AWS.Group(group).IDs(simulator.InService) {
			detaches = append(detaches, w.leak(w.host(id), id, workload.EBSDriver))
		}
		w.Check(w.AWS.SetDesired(group, 0))
		w.within(seen, "all are held", func() bool { return w.metric("warmscaler_termination_holds") == n })
		time.Sleep(5 * time.Second)
		for _, detach := range detaches {
			detach()
		}
		time.Sleep(time.Second)
		w.counted("clean", n)
	})
}

func TestHeldInstancesAreNoCapacity(t *testing.T) {
	simulate(t, setup{group: simulator.Group{Desired: 6}, switches: simulator.Switches{StaleReads: 2 * time.Second}}, func(w *world) {
		leaving := w.AWS.Group(group).IDs(simulator.InService)[:4]
		for _, id := range leaving {
			w.block(w.host(id), id)
			w.scaleDown(w.host(id))
		}
		w.Check(w.replica.Increase(group, 3))
		for range 60 {
			w.expect(w.replica.TargetSize(group) == 5, "the target is %d, want 5", w.replica.TargetSize(group))
			for _, id := range leaving {
				w.expect(w.replica.GroupOf(w.NodeOf(id)) == "", "%s still counts", id)
			}
			time.Sleep(time.Second)
		}
		g := w.AWS.Group(group)
		w.expect(len(g.IDs(simulator.InService)) == 5 && len(g.IDs(simulator.TerminatingWait)) == 4, "the group is %+v", g.Members)
	})
}

func TestCostStaysBounded(t *testing.T) {
	const n, rounds = 50, 4
	simulate(t, setup{group: simulator.Group{Desired: n}}, func(w *world) {
		w.AWS.LimitRate(simulator.AutoScaling, 100, 20)
		var lists atomic.Int64
		w.replica.Kube.Before(func(r kube.Request) error {
			if r.Verb == "list" && (r.Resource == "volumeattachments" || r.Resource == "nodes") {
				lists.Add(1)
			}
			return nil
		})
		var goroutines []int
		for round := range rounds {
			for _, id := range w.AWS.Group(group).IDs(simulator.InService) {
				w.Check(w.AWS.Terminate(id, false))
			}
			time.Sleep(time.Minute)
			w.counted("clean", float64(n*(round+1)))
			goroutines = append(goroutines, runtime.NumGoroutine())
		}
		w.expect(goroutines[rounds-1] <= goroutines[0]+5, "goroutines grow: %v", goroutines)
		tracked := w.metric("warmscaler_termination_tracked_instances")
		w.expect(tracked == n, "%v instances are remembered, and %d exist", tracked, n)
		w.expect(lists.Load() <= 10*rounds, "%d cluster-wide lists for %d nodes", lists.Load(), n*rounds)
		w.expect(w.AWS.Calls("DescribeInstances") <= 10*rounds, "%d calls of DescribeInstances for %d nodes", w.AWS.Calls("DescribeInstances"), n*rounds)

		ours := []string{"DescribeInstances", "DescribeAutoScalingInstances", "RecordLifecycleActionHeartbeat", "CompleteLifecycleAction"}
		before := w.AWS.Calls(ours...)
		time.Sleep(2 * time.Minute)
		w.expect(w.AWS.Calls(ours...) == before, "at rest there are calls: %v", w.AWS.CallCounts())
	})
}
