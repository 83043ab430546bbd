// Package eviction finds the pods of one node and moves them off it.
//
// Every request names a pod by its UID, so it never hits a successor of the same
// name, and a pod that has gone counts as success.
package eviction

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/warmscaler/warmscaler/internal/cluster"
)

// Stays reports whether the pod belongs to its node, as DaemonSet pods and static
// pods do. The CSI node pod is one, and must outlive every unmount.
func Stays(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return static || (owner != nil && owner.Kind == "DaemonSet")
}

// Finished reports whether the pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Name returns the pod's namespace and name.
func Name(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// PodsOn reads the node's pods from the API server.
func PodsOn(ctx context.Context, client kubernetes.Interface, node string) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: boundTo(node)})
	if err != nil {
		return nil, fmt.Errorf("list the pods of Node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

func boundTo(node string) string { return fields.OneTermEqualSelector("spec.nodeName", node).String() }

// Watch is a cache of one node's pods, cut down to what a drain looks at.
type Watch struct {
	informer cache.SharedIndexInformer
	cancel   context.CancelFunc
	done     chan struct{}
}

// WatchPods starts a Watch that calls changed after every change. The caller must Stop it.
func WatchPods(ctx context.Context, client kubernetes.Interface, node string, changed func()) *Watch {
	ctx, cancel := context.WithCancel(ctx)
	w := &Watch{cancel: cancel, done: make(chan struct{})}
	w.informer = coreinformers.NewFilteredPodInformer(client, "", 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = boundTo(node) })
	_ = w.informer.SetTransform(slim) // Fails only on a running informer.
	cluster.OnChange(w.informer, func(*corev1.Pod) { changed() })
	go func() {
		defer close(w.done)
		w.informer.RunWithContext(ctx)
	}()
	return w
}

// Pods returns the pods, or false while the cache has yet to fill.
func (w *Watch) Pods() (pods []*corev1.Pod, ok bool) {
	if !w.informer.HasSynced() {
		return nil, false
	}
	for _, item := range w.informer.GetStore().List() {
		if pod, ok := item.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods, true
}

// Stop ends the Watch and waits for it.
func (w *Watch) Stop() {
	w.cancel()
	<-w.done
}

func slim(item any) (any, error) {
	if pod, ok := item.(*corev1.Pod); ok {
		pod.ManagedFields = nil
		pod.Spec = corev1.PodSpec{
			NodeName:                      pod.Spec.NodeName,
			Volumes:                       pod.Spec.Volumes,
			Tolerations:                   pod.Spec.Tolerations,
			TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		}
		pod.Status = corev1.PodStatus{Phase: pod.Status.Phase}
	}
	return item, nil
}
