package attachments

import (
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Awaited returns those of a node's attachments that can be expected to go: all
// but the volumes of the pods that stay. Starting from the evicted pods instead
// would miss those that someone else evicted earlier.
func Awaited(ctx context.Context, client kubernetes.Interface, attached []Attachment, staying []*corev1.Pod) ([]Attachment, error) {
	if len(attached) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	kept := map[string]bool{}
	for _, pod := range staying {
		for _, volume := range pod.Spec.Volumes {
			name, err := volumeName(ctx, client, pod, volume)
			if err != nil {
				return nil, err
			}
			kept[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(attached), func(a Attachment) bool { return kept[a.Volume] }), nil
}

// volumeName returns what Attachment.Volume would be, or "" if nothing is attached.
func volumeName(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, volume corev1.Volume) (string, error) {
	var name string
	switch {
	case volume.AWSElasticBlockStore != nil:
		return path.Base(volume.AWSElasticBlockStore.VolumeID), nil // It may be aws://ZONE/ID.
	case volume.PersistentVolumeClaim != nil:
		name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		name = pod.Name + "-" + volume.Name
	default:
		return "", nil
	}
	claim, err := client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read PersistentVolumeClaim %s/%s: %w", pod.Namespace, name, err)
	}
	return claim.Spec.VolumeName, nil
}
