//go:build e2e

package soak

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/warmscaler/warmscaler/e2e/harness"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/workload"
)

// drainedWithin is how long after Cluster Autoscaler's taint an instance may
// leave: it untaints a Node when its call fails, though the call may take effect.
const drainedWithin = time.Minute

// witness checks each departure and each release as it happens.
type witness struct {
	*harness.Cluster
	t    *testing.T
	pods corelisters.PodLister

	mu        sync.Mutex
	drainedAt map[string]time.Time
	releases  int
}

func newWitness(t *testing.T, c *harness.Cluster) *witness {
	t.Helper()
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	w := &witness{Cluster: c, t: t, pods: factory.Core().V1().Pods().Lister(), drainedAt: map[string]time.Time{}}
	cluster.OnChange(factory.Core().V1().Nodes().Informer(), w.noteDrain)
	factory.Start(t.Context().Done())

	var watching sync.WaitGroup
	watching.Go(w.watchDepartures)
	t.Cleanup(watching.Wait)
	t.Cleanup(c.AWS.After("CompleteLifecycleAction", w.checkRelease))
	return w
}

func (w *witness) noteDrain(node *corev1.Node) {
	id, _ := cloud.ParseProviderID(node.Spec.ProviderID)
	if cluster.HasTaint(node, cluster.ToBeDeletedTaint) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.drainedAt[string(id)] = time.Now()
	}
}

func (w *witness) watchDepartures() {
	for checked := 0; w.t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
		departures := w.AWS.Departures()
		for _, d := range departures[checked:] {
			w.mu.Lock()
			asked := d.At.Sub(w.drainedAt[d.Instance]) < drainedWithin
			w.mu.Unlock()
			ours := d.Reason == simulator.ReasonScaleIn || d.Reason == simulator.ReasonNamed
			if pods := w.workOn(w.AWS.Instance(d.Instance).PrivateDNSName); ours && !asked && len(pods) > 0 {
				w.t.Errorf("lost a busy node: %+v ran %v", d, pods)
			}
		}
		checked = len(departures)
	}
}

// workOn returns the running pods that a drain must move.
func (w *witness) workOn(node string) []string {
	pods, _ := w.pods.Pods(workload.Namespace).List(labels.Everything()) // A cache does not fail.
	var names []string
	for _, pod := range pods {
		if pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// checkRelease runs before AWS answers. No deadline is reached in a soak, so
// every release must find the node empty.
func (w *witness) checkRelease(call simulator.Call) {
	if call.Err != nil || call.Params.Get("LifecycleHookName") != "warmscaler-terminating" {
		return
	}
	w.mu.Lock()
	w.releases++
	w.mu.Unlock()
	instance := w.AWS.Instance(call.Instances[0])
	attachments, err := w.Client.StorageV1().VolumeAttachments().List(w.t.Context(), metav1.ListOptions{})
	if err != nil {
		return // The test is ending.
	}
	attached := slices.ContainsFunc(attachments.Items, func(a storagev1.VolumeAttachment) bool { return a.Spec.NodeName == instance.PrivateDNSName })
	if pods := w.workOn(instance.PrivateDNSName); attached || len(pods) > 0 {
		w.t.Errorf("released %s early: volume attached %v, pods %v", instance.ID, attached, pods)
	}
}

func (w *witness) summary() string {
	reasons, returns := map[simulator.Reason]int{}, 0
	for _, d := range w.AWS.Departures() {
		if reasons[d.Reason]++; d.ToPool {
			returns++
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprintf("%d instances, departures %v, %d returns to a pool, %d releases", len(w.AWS.Instances()), reasons, returns, w.releases)
}
