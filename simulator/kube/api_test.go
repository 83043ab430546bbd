package kube_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"

	"github.com/warmscaler/warmscaler/simulator/kube"
	"github.com/warmscaler/warmscaler/simulator/workload"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func node(finalizers ...string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Finalizers: finalizers}}
}

func runningPod(name string) *corev1.Pod {
	pod := workload.Pod("web", nil)
	pod.Name, pod.Spec.NodeName, pod.Status.Phase = name, "a", corev1.PodRunning
	kube.SetPodCondition(&pod.Status, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
	return pod
}

func TestStaleWritesConflict(t *testing.T) {
	ctx, nodes := t.Context(), kube.NewCluster(node()).Client().CoreV1().Nodes()
	stale := must(nodes.Get(ctx, "a", metav1.GetOptions{}))
	must(nodes.Patch(ctx, "a", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{}))

	_, update := nodes.Update(ctx, stale, metav1.UpdateOptions{})
	_, patch := nodes.Patch(ctx, "a", types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, stale.ResourceVersion), metav1.PatchOptions{})
	for name, err := range map[string]error{
		"update":            update,
		"patch":             patch,
		"delete by version": nodes.Delete(ctx, "a", *metav1.NewRVDeletionPrecondition(stale.ResourceVersion)),
		"delete by UID":     nodes.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("another")),
	} {
		if !apierrors.IsConflict(err) {
			t.Errorf("%s: got %v, want a conflict", name, err)
		}
	}
}

func TestSpecAndStatusAreWrittenApart(t *testing.T) {
	ctx, nodes := t.Context(), kube.NewCluster(node()).Client().CoreV1().Nodes()
	both := node()
	both.Spec.Unschedulable, both.Status.Phase = true, corev1.NodeRunning
	if got := must(nodes.UpdateStatus(ctx, both, metav1.UpdateOptions{})); got.Spec.Unschedulable || got.Status.Phase == "" {
		t.Errorf("after a status update: %v", got)
	}
	both.Status.Phase = ""
	if got := must(nodes.Update(ctx, both, metav1.UpdateOptions{})); !got.Spec.Unschedulable || got.Status.Phase == "" {
		t.Errorf("after an update: %v", got)
	}
}

func TestFinalizerHoldsDeletion(t *testing.T) {
	ctx, nodes := t.Context(), kube.NewCluster(node("example.com/hold")).Client().CoreV1().Nodes()
	check(nodes.Delete(ctx, "a", metav1.DeleteOptions{}))
	held := must(nodes.Get(ctx, "a", metav1.GetOptions{}))
	held.Finalizers = []string{"example.com/late"}
	if _, err := nodes.Update(ctx, held, metav1.UpdateOptions{}); !apierrors.IsInvalid(err) {
		t.Errorf("adding a finalizer during deletion: got %v, want Invalid", err)
	}
	held.Finalizers = nil
	must(nodes.Update(ctx, held, metav1.UpdateOptions{}))
	if _, err := nodes.Get(ctx, "a", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestEvictionIsGracefulAndKeepsToBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := kube.NewCluster(runningPod("web-0"), runningPod("web-1"), workload.Budget("web", 1)).Client()
		ctx, pods := t.Context(), client.CoreV1().Pods(workload.Namespace)
		evict := func(name string) error {
			return pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		check(evict("web-0"))
		if left := time.Until(must(pods.Get(ctx, "web-0", metav1.GetOptions{})).DeletionTimestamp.Time); left != 30*time.Second {
			t.Errorf("the evicted pod has %v left, want 30s", left)
		}
		if err := evict("web-1"); !apierrors.IsTooManyRequests(err) || !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
			t.Errorf("past the budget: got %v, want 429 with its cause", err)
		}
		second := workload.Budget("web", 0)
		second.Name = "second"
		check(workload.Create(ctx, client, second))
		if err := evict("web-1"); err == nil || !strings.Contains(err.Error(), "more than one PodDisruptionBudget") {
			t.Errorf("under two budgets: got %v", err)
		}
	})
}

func TestWatchResumesFromAListAndFollowsItsSelector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, pods := t.Context(), kube.NewCluster().Client().CoreV1().Pods(workload.Namespace)
		options := metav1.ListOptions{FieldSelector: "spec.nodeName=a"}
		options.ResourceVersion = must(pods.List(ctx, options)).ResourceVersion
		must(pods.Create(ctx, workload.Pod("elsewhere", nil), metav1.CreateOptions{}))
		must(pods.Create(ctx, runningPod("early"), metav1.CreateOptions{}))
		w := must(pods.Watch(ctx, options))
		for i := range 500 {
			must(pods.Create(ctx, runningPod(fmt.Sprint("late-", i)), metav1.CreateOptions{}))
		}
		check(pods.Delete(ctx, "early", *metav1.NewDeleteOptions(0)))

		time.AfterFunc(time.Second, w.Stop)
		got := map[watch.EventType]int{}
		for event := range w.ResultChan() {
			got[event.Type]++
		}
		if diff := cmp.Diff(map[watch.EventType]int{watch.Added: 501, watch.Deleted: 1}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestInformerCatchesUpAfterAFault(t *testing.T) {
	for name, fault := range map[string]func(*kube.Client) func(){
		"outage":         (*kube.Client).CutOff,
		"frozen watches": (*kube.Client).FreezeWatches,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := kube.NewCluster()
				client := cluster.Client()
				factory := informers.NewSharedInformerFactory(client, 0)
				cached := factory.Core().V1().Nodes().Lister()
				factory.Start(t.Context().Done())
				t.Cleanup(factory.Shutdown)
				time.Sleep(time.Minute)

				end := fault(client)
				must(cluster.Client().CoreV1().Nodes().Create(t.Context(), node(), metav1.CreateOptions{}))
				time.Sleep(time.Minute)
				if _, err := cached.Get("a"); err == nil {
					t.Error("the informer saw through the fault")
				}
				end()
				time.Sleep(2 * time.Minute)
				if _, err := cached.Get("a"); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestRefusedWriteIsNotMadeButALostOneIs(t *testing.T) {
	client := kube.NewCluster().Client()
	ctx, nodes := t.Context(), client.CoreV1().Nodes()
	allow := client.Forbid("create", "nodes")
	if _, err := nodes.Create(ctx, node(), metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
	allow()
	client.AfterWrite(func(kube.Request) error { return kube.ErrUnreachable })
	if _, err := nodes.Create(ctx, node(), metav1.CreateOptions{}); !errors.Is(err, kube.ErrUnreachable) {
		t.Errorf("got %v, want the hook's error", err)
	}
	if _, err := nodes.Get(ctx, "a", metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
}
