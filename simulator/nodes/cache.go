package nodes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/warmscaler/warmscaler/simulator/kube"
	"github.com/warmscaler/warmscaler/simulator/workload"
)

const byNode = "node"

// clusterCache is one set of watches that all the kubelets share.
type clusterCache struct {
	factory     informers.SharedInformerFactory
	nodes       corelisters.NodeLister
	claims      corelisters.PersistentVolumeClaimLister
	volumes     corelisters.PersistentVolumeLister
	attachments storagelisters.VolumeAttachmentLister
	pods        cache.Indexer
}

// watchCluster calls changed with the name of the Node that each change concerns.
func watchCluster(ctx context.Context, client kubernetes.Interface, changed func(node string)) *clusterCache {
	factory := informers.NewSharedInformerFactory(client, 0)
	core, attachments := factory.Core().V1(), factory.Storage().V1().VolumeAttachments()
	c := &clusterCache{
		factory: factory, nodes: core.Nodes().Lister(), attachments: attachments.Lister(),
		claims: core.PersistentVolumeClaims().Lister(), volumes: core.PersistentVolumes().Lister(),
		pods: core.Pods().Informer().GetIndexer(),
	}
	// Neither call can fail before the informers start.
	_ = c.pods.AddIndexers(cache.Indexers{byNode: func(obj any) ([]string, error) { return []string{nodeOf(obj)}, nil }})
	notify := func(obj any) { changed(nodeOf(obj)) }
	for _, informer := range []cache.SharedIndexInformer{core.Nodes().Informer(), core.Pods().Informer(), attachments.Informer()} {
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }, DeleteFunc: notify,
		})
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return c
}

func nodeOf(obj any) string {
	switch obj := obj.(type) {
	case *corev1.Node:
		return obj.Name
	case *corev1.Pod:
		return obj.Spec.NodeName
	case *storagev1.VolumeAttachment:
		return obj.Spec.NodeName
	case cache.DeletedFinalStateUnknown:
		return nodeOf(obj.Obj)
	default:
		return ""
	}
}

func (c *clusterCache) podsOn(node string) []*corev1.Pod {
	objects, _ := c.pods.ByIndex(byNode, node)
	var pods []*corev1.Pod
	for _, obj := range objects {
		if pod, ok := obj.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}

// ebsVolumes returns the pod's EBS volumes, and whether all its claims are bound.
func (c *clusterCache) ebsVolumes(pod *corev1.Pod) (names []corev1.UniqueVolumeName, bound bool) {
	for _, name := range kube.Claims(pod) {
		claim, err := c.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil {
			return nil, false
		}
		volume, err := c.volumes.Get(claim.Spec.VolumeName)
		if err != nil {
			return nil, false
		}
		if source := volume.Spec.CSI; source != nil && source.Driver == workload.EBSDriver {
			names = append(names, kube.VolumeName(source))
		}
	}
	return names, true
}
