package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

const byInstance = "instance"

// Nodes is a cache of the cluster's Nodes. The objects are shared, so callers
// must not change them, and they lack managed fields and most of the status, so
// they must be patched and never updated.
type Nodes struct{ informer cache.SharedIndexInformer }

// NewNodes returns a cache that fills once Run is called.
func NewNodes(client kubernetes.Interface) *Nodes {
	nodes := client.CoreV1().Nodes()
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return slimPage(ctx, nodes, opts)
		},
		WatchFuncWithContext: nodes.Watch,
	}, client)
	informer := cache.NewSharedIndexInformer(source, &corev1.Node{}, 0, cache.Indexers{byInstance: instanceKeys})
	_ = informer.SetTransform(slim) // Fails only on a running informer.
	return &Nodes{informer}
}

// Run keeps the cache current until ctx ends.
func (n *Nodes) Run(ctx context.Context) { n.informer.RunWithContext(ctx) }

// HasSynced reports whether the cache has filled. Until then a missing Node means nothing.
func (n *Nodes) HasSynced() bool { return n.informer.HasSynced() }

// Get returns the Node with that name, or nil.
func (n *Nodes) Get(name string) *corev1.Node {
	item, _, _ := n.informer.GetStore().GetByKey(name)
	node, _ := item.(*corev1.Node)
	return node
}

// OfInstance returns the instance's Node, or nil. Of several, it returns the newest.
func (n *Nodes) OfInstance(id cloud.InstanceID) *corev1.Node {
	items, _ := n.informer.GetIndexer().ByIndex(byInstance, string(id))
	if len(items) == 0 {
		return nil
	}
	return slices.MaxFunc(asNodes(items), func(a, b *corev1.Node) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
}

// List returns all Nodes, in no order.
func (n *Nodes) List() []*corev1.Node { return asNodes(n.informer.GetStore().List()) }

// OnChange calls changed with every Node that exists now, and then with each
// that is added, updated or deleted. Calls end when stop is called.
func (n *Nodes) OnChange(changed func(*corev1.Node)) (stop func()) {
	return OnChange(n.informer, changed)
}

// OnChange subscribes to an informer of objects of type T, as [Nodes.OnChange] does.
func OnChange[T any](informer cache.SharedInformer, changed func(T)) (stop func()) {
	notify := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(T); ok {
			changed(object)
		}
	}
	handle, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(_, item any) { notify(item) },
		DeleteFunc: notify,
	})
	if err != nil {
		return func() {} // The informer has stopped, so nothing will change.
	}
	return func() { _ = informer.RemoveEventHandler(handle) }
}

func asNodes(items []any) []*corev1.Node {
	nodes := make([]*corev1.Node, 0, len(items))
	for _, item := range items {
		if node, ok := item.(*corev1.Node); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func instanceKeys(item any) ([]string, error) {
	if node, ok := item.(*corev1.Node); ok {
		if id, ok := InstanceOf(node); ok {
			return []string{string(id)}, nil
		}
	}
	return nil, nil
}
