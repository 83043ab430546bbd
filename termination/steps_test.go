package termination_test

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/hooks"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/kube"
	"github.com/warmscaler/warmscaler/simulator/workload"
	"github.com/warmscaler/warmscaler/termination"
)

const (
	zone = simulator.DefaultRegion + "a"
	// seen is the longest that the fleet takes to notice what it did not start.
	seen = 10 * time.Second
)

var tolerateAll = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

// host is an instance and the name of its Node.
type host struct{ id, name string }

func (w *world) expect(ok bool, format string, args ...any) {
	w.t.Helper()
	if !ok {
		w.t.Errorf(format, args...)
	}
}

// within waits, in the bubble's time, and returns how long that took.
func (w *world) within(limit time.Duration, what string, done func() bool) time.Duration {
	w.t.Helper()
	start := time.Now()
	for !done() {
		if time.Since(start) >= limit {
			w.t.Fatalf("not within %v: %s", limit, what)
		}
		time.Sleep(max(50*time.Millisecond, time.Since(start)/200))
	}
	return time.Since(start)
}

func (w *world) host(id string) host { return host{id, w.AWS.Instance(id).PrivateDNSName} }
func (w *world) oldest() host        { return w.host(w.AWS.Group(group).IDs(simulator.InService)[0]) }

// database starts the StatefulSet db, whose one pod has the volume data-db-0, and returns its host.
func (w *world) database(edits ...func(*corev1.PodTemplateSpec)) host {
	w.t.Helper()
	set := workload.StatefulSet("db", 1, nil)
	for _, edit := range edits {
		edit(&set.Spec.Template)
	}
	w.Create(workload.WithVolumes(set, zone)...)
	w.within(time.Minute, "db-0 runs", func() bool { return w.runsOn("db-0") != "" })
	id, _ := cluster.InstanceOf(w.node(host{name: w.runsOn("db-0")}))
	return w.host(string(id))
}

// pin starts a pod with no controller on the host.
func (w *world) pin(h host, name string, edits ...func(*corev1.Pod)) {
	pod := workload.Pod(name, nil)
	pod.Spec.NodeName = h.name
	for _, edit := range edits {
		edit(pod)
	}
	w.Create(pod)
}

// block gives the host a pod that no budget lets go.
func (w *world) block(h host, name string) {
	w.t.Helper()
	w.pin(h, name)
	w.Create(workload.Budget(name, 1))
	w.within(time.Minute, name+" runs", func() bool { return w.runsOn(name) != "" })
}

// leak attaches a volume that nothing will detach until the returned function is called.
func (w *world) leak(h host, volume, driver string) (detach func()) {
	all := w.Client.StorageV1().VolumeAttachments()
	_, err := all.Create(w.t.Context(), &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume, Finalizers: []string{"example.com/leak"}},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: driver, NodeName: h.name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
	}, metav1.CreateOptions{})
	w.Check(err)
	w.Check(all.Delete(w.t.Context(), volume, metav1.DeleteOptions{}))
	return func() {
		attachment, err := all.Get(w.t.Context(), volume, metav1.GetOptions{})
		w.Check(err)
		attachment.Finalizers = nil
		_, err = all.Update(w.t.Context(), attachment, metav1.UpdateOptions{})
		w.Check(err)
	}
}

func (w *world) pod(name string) *corev1.Pod {
	pod, err := w.Client.CoreV1().Pods(workload.Namespace).Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return pod
}

// runsOn returns the Node on which the pod is ready and not being deleted, or "".
func (w *world) runsOn(name string) string {
	if pod := w.pod(name); pod != nil && pod.DeletionTimestamp == nil && kube.PodReady(pod) {
		return pod.Spec.NodeName
	}
	return ""
}

func (w *world) node(h host) *corev1.Node {
	node, err := w.Client.CoreV1().Nodes().Get(w.t.Context(), h.name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return node
}

func (w *world) editNode(h host, edit func(*corev1.Node)) {
	w.t.Helper()
	w.Check(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := w.node(h)
		edit(node)
		_, err := w.Client.CoreV1().Nodes().Update(w.t.Context(), node, metav1.UpdateOptions{})
		return err
	}))
}

func (w *world) deleteNode(h host) {
	w.t.Helper()
	w.Check(w.Client.CoreV1().Nodes().Delete(w.t.Context(), h.name, metav1.DeleteOptions{}))
}

func (w *world) tainted(h host, key string) bool {
	node := w.node(h)
	return node != nil && kube.HasTaint(node, key)
}

func (w *world) workloadsOn(node string) (names []string) {
	pods, _ := w.Client.CoreV1().Pods(workload.Namespace).List(w.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	for _, pod := range pods.Items {
		if !kube.Finished(&pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (w *world) volumesOn(node string) (names []string) {
	all, _ := w.Client.StorageV1().VolumeAttachments().List(w.t.Context(), metav1.ListOptions{})
	for _, attachment := range all.Items {
		if attachment.Spec.NodeName == node {
			names = append(names, *attachment.Spec.Source.PersistentVolumeName)
		}
	}
	slices.Sort(names)
	return names
}

// action returns the latest action on the instance of our terminating hook, or of the user's in its place.
func (w *world) action(id string) simulator.HookAction {
	for _, a := range slices.Backward(w.AWS.HookActions()) {
		if a.Instance == id && (a.Hook == hooks.Terminating || a.Hook == w.setup.group.Tags["warmscaler/termination-hook"]) {
			return a
		}
	}
	return simulator.HookAction{}
}

// terminate terminates the host behind the controller's back, and waits for the fence.
func (w *world) terminate(h host) {
	w.t.Helper()
	w.Check(w.AWS.Terminate(h.id, false))
	w.awaitFence(h)
}

func (w *world) awaitFence(h host) {
	w.t.Helper()
	w.within(seen+time.Second, "the fence goes up", func() bool { return w.tainted(h, termination.Taint) })
}

// scaleDown does what Cluster Autoscaler's DeleteNodes does.
func (w *world) scaleDown(h host) {
	w.t.Helper()
	w.Check(w.replica.Delete(group, w.node(h)))
}

func (w *world) staysHeld(h host, d time.Duration) {
	w.t.Helper()
	time.Sleep(d)
	if a := w.action(h.id); a.Outcome != simulator.ActionOpen {
		w.t.Fatalf("the hold is %q after %v, want it open", a.Outcome, a.Ended.Sub(a.Started))
	}
}

// released waits for us to complete the hold, and checks what that left on the node.
func (w *world) released(h host, limit time.Duration, left ...string) simulator.HookAction {
	w.t.Helper()
	w.within(limit, "the hold ends", func() bool { return !w.action(h.id).Ended.IsZero() })
	time.Sleep(time.Millisecond) // The reply is on its way.
	a := w.action(h.id)
	w.expect(a.Outcome == simulator.ActionCompleted && a.Result == simulator.Continue, "the hold ended as %s with %s, want completed with CONTINUE", a.Outcome, a.Result)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expect(slices.Equal(w.leftOn[h.id], left), "released with %v on the node, want %v", w.leftOn[h.id], left)
	return a
}

// moved waits for db-0 to run on another node.
func (w *world) moved(from host, limit time.Duration) time.Duration {
	w.t.Helper()
	return w.within(limit, "db-0 runs elsewhere", func() bool { return w.runsOn("db-0") != "" && w.runsOn("db-0") != from.name })
}

func (w *world) counted(outcome string, want float64) {
	w.t.Helper()
	got := w.metric("warmscaler_termination_releases_total", "outcome="+outcome)
	w.expect(got == want, "%v %s releases were counted, want %v", got, outcome, want)
}

func tagged(pairs ...string) simulator.Group {
	g := simulator.Group{Tags: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		g.Tags["warmscaler/"+pair[0]] = pair[1]
	}
	return g
}

// hurried is a group whose deadlines are two minutes and one more.
func hurried(pairs ...string) simulator.Group {
	return tagged(append(pairs, "drain-timeout", "2m", "detach-timeout", "1m")...)
}

func lasted(a simulator.HookAction, least, most time.Duration) bool {
	held := a.Ended.Sub(a.Started)
	return least <= held && held <= most
}
