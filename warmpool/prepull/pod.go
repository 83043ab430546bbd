package prepull

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
)

// InstanceLabel is on every pre-pull pod. Its value is the instance's id.
const InstanceLabel = "warmscaler/prepull"

const (
	// absent names a ConfigMap, a Secret and a program that do not exist.
	absent = "warmscaler-never-runs"
	nobody = 65534

	containerPrefix = "image-"
)

// source is where a list of images comes from. Each has a pod of its own,
// because pull secrets apply to a whole pod.
type source string

const (
	named   source = "named"
	learned source = "learned"
)

// IsPullPod reports whether the pod is one of ours.
func IsPullPod(pod *corev1.Pod) bool { return pod.Labels[InstanceLabel] != "" }

func podName(id cloud.InstanceID, from source) string { return string(id) + "-" + string(from) }

// pods returns the pods that do the job.
func (j Job) pods() []*corev1.Pod {
	var pods []*corev1.Pod
	if len(j.Named) > 0 {
		pod := j.pod(named, j.Named)
		for _, secret := range j.Secrets {
			pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
		}
		pods = append(pods, pod)
	}
	if len(j.Learned) > 0 {
		pod := j.pod(learned, j.Learned)
		// A pod that names no secret is given those of its service account.
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: absent}}
		pods = append(pods, pod)
	}
	return pods
}

func (j Job) pod(from source, images []string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            podName(j.Instance, from),
			Labels:          map[string]string{InstanceLabel: string(j.Instance)},
			Annotations:     map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: j.Node.Name, UID: j.Node.UID}},
		},
		Spec: corev1.PodSpec{
			NodeName:      j.Node.Name,
			Tolerations:   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			RestartPolicy: corev1.RestartPolicyNever,
			// The kubelet gives up by itself if we are no longer there to end the pod.
			ActiveDeadlineSeconds:         new(int64((j.Timeout + time.Minute).Seconds())),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
		},
	}
	for i, image := range images {
		pod.Spec.Containers = append(pod.Spec.Containers, container(i, image))
	}
	restrict(&pod.Spec, j.Node)
	return pod
}

// container returns one that can never be created. The kubelet pulls each
// container's image first, only then looks up its environment and checks its
// user, and goes on to the next container when that fails.
func container(index int, image string) corev1.Container {
	return corev1.Container{
		Name:            containerPrefix + strconv.Itoa(index),
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Env: []corev1.EnvVar{{Name: "NEVER", ValueFrom: &corev1.EnvVarSource{
			ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: absent}, Key: absent},
		}}},
		// Should someone create the ConfigMap: no image can put a file under /proc.
		Command: []string{"/proc/" + absent},
	}
}

// restrict makes the pod pass the restricted Pod Security Standard.
func restrict(spec *corev1.PodSpec, node *corev1.Node) {
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true)}
	if node.Labels[corev1.LabelOSStable] == string(corev1.Windows) {
		spec.OS = &corev1.PodOS{Name: corev1.Windows}
		return
	}
	spec.SecurityContext.RunAsUser = new(int64(nobody))
	spec.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	for i := range spec.Containers {
		spec.Containers[i].SecurityContext = &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}
	}
}

// resultOf reads a container's status. It reports false while the pull is under way.
func resultOf(pod *corev1.Pod, container corev1.Container) (Pull, bool) {
	pull := Pull{Image: container.Image, Result: Failed, Cause: pod.Status.Reason}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name != container.Name || status.State.Waiting == nil {
			continue
		}
		switch reason := status.State.Waiting.Reason; reason {
		case "CreateContainerConfigError":
			return Pull{Image: container.Image, Result: Pulled}, true
		case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed":
			pull.Cause = reason
			return pull, true
		}
	}
	return pull, pod.Status.Phase == corev1.PodFailed
}
