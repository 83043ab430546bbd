package templates

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/nodemarks"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const (
	labelWorkers = 8
	// gpuPatience ends the wait for GPUs that never appear before Cluster
	// Autoscaler would, after 15 minutes, take the node for broken.
	gpuPatience = 10 * time.Minute
)

// Lead labels real Nodes and learns from them until ctx ends. One replica runs it at a time.
func (s *Service) Lead(ctx context.Context) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, time.Minute))
	nodeChanged := make(signal, 1)
	var running sync.WaitGroup
	defer running.Wait()
	defer queue.ShutDown()

	visit := func(node *corev1.Node) {
		queue.Add(node.Name)
		nodeChanged.raise()
	}
	defer s.cfg.Nodes.OnChange(visit)()
	running.Go(func() { s.learn(ctx, nodeChanged) })
	for range labelWorkers {
		running.Go(func() {
			for s.labelNext(ctx, queue) {
			}
		})
	}
	s.followGroups(ctx, visit)
}

// followGroups visits the Nodes of the groups that have
// changed. A Node can register before its instance is listed.
func (s *Service) followGroups(ctx context.Context, visit func(*corev1.Node)) {
	type version struct {
		group    *nodegroups.Group
		template *Template
	}
	// A Node's labels must not wait for a pass that AWS holds up.
	defer s.cfg.Fleet.OnChange(func(string) { s.published.raise() })()
	var seen map[string]version
	var seenTypes map[string]*cloud.InstanceType
	for more := true; more; more = sleep(ctx, refreshPeriod, s.published) {
		if types := s.instanceTypes(); !maps.Equal(types, seenTypes) {
			seen, seenTypes = nil, types
		}
		current := map[string]version{}
		for _, g := range s.cfg.Fleet.Snapshot().Groups() {
			if current[g.Name] = (version{g, s.Template(g.Name)}); current[g.Name] == seen[g.Name] {
				continue
			}
			for _, instance := range g.AllInstances() {
				if node := s.cfg.Nodes.OfInstance(instance.ID); node != nil {
					visit(node)
				}
			}
		}
		seen = current
	}
}

func (s *Service) instanceTypes() map[string]*cloud.InstanceType {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.types
}

func (s *Service) labelNext(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string]) bool {
	name, done := queue.Get()
	if done {
		return false
	}
	defer queue.Done(name)
	node := s.cfg.Nodes.Get(name)
	if node == nil || ctx.Err() != nil {
		queue.Forget(name)
		return true
	}
	edits, recheck := s.editsFor(node)
	if recheck > 0 {
		queue.AddAfter(name, recheck)
	}
	var err error
	if len(edits) > 0 {
		_, err = nodemarks.Apply(ctx, s.cfg.Client, node, edits...)
	}
	if err == nil || apierrors.IsNotFound(err) || errors.Is(err, nodemarks.ErrChanged) || ctx.Err() != nil {
		queue.Forget(name)
		return true
	}
	s.cfg.Log.WithError(err).WithField("node", name).Warn("Cannot label the Node")
	queue.AddRateLimited(name)
	return true
}

// editsFor returns the edits that a Node needs, and when that will change by itself.
func (s *Service) editsFor(node *corev1.Node) (edits []nodemarks.Edit, recheck time.Duration) {
	snapshot := s.cfg.Fleet.Snapshot()
	id, _ := cluster.InstanceOf(node)
	g, instance := snapshot.Instance(id)
	t := s.instanceTypes()[instance.Type]
	release := relabel(node, nodemarks.GPUWait, nil)
	if g == nil || t == nil {
		// The instance labels stay, as taking them off would stop DaemonSet pods.
		return release, 0
	}
	// A label that the node sets itself is also the one on its template.
	own := nodemarks.Unmarked(node).Labels
	labels := instanceLabels(g.Settings.Template.InstanceLabelPrefix, t)
	maps.DeleteFunc(labels, func(key, _ string) bool { _, ok := own[key]; return ok })
	edits = relabel(node, nodemarks.Templates, labels)

	// The accelerator label has Cluster Autoscaler wait for the GPUs and not
	// start a second node. On a Node that is in no group, it would fail every scale-up.
	_, labelled := own[cluster.GPULabel]
	left := gpuPatience - time.Since(startOf(node))
	template := s.Node(g.Name, "")
	if labelled || left <= 0 || cluster.InPool(node) || snapshot.NodeGroupOf(node.Spec.ProviderID) == nil ||
		template == nil || !cluster.HasGPU(template) || cluster.HasGPU(node) || nvidiaModel(t) == "" {
		return append(edits, release...), 0
	}
	return append(edits, relabel(node, nodemarks.GPUWait, map[string]string{cluster.GPULabel: nvidiaModel(t)})...), left
}

// relabel returns no edit if the owner's labels are right. Any edit puts back
// the other owners' marks too, which is for them to do, at their own pace.
func relabel(node *corev1.Node, owner nodemarks.Owner, labels map[string]string) []nodemarks.Edit {
	right := nodemarks.Has(node, owner) == (len(labels) > 0)
	for key, value := range labels {
		right = right && node.Labels[key] == value
	}
	if right {
		return nil
	}
	return []nodemarks.Edit{nodemarks.Set(owner, nodemarks.Marks{Labels: labels})}
}

// startOf returns when the Node registered or, if it is back from a pool, became Ready again.
func startOf(node *corev1.Node) time.Time {
	if ready := cluster.Condition(node, corev1.NodeReady).LastTransitionTime; cluster.IsReady(node) && ready.After(node.CreationTimestamp.Time) {
		return ready.Time
	}
	return node.CreationTimestamp.Time
}
