// Package workload builds the pods and controllers that scenarios run. The
// objects are valid on a real API server and on the in-memory one, and callers
// are free to adjust them before [Create].
package workload

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

const (
	// Namespace holds every workload but the CSI node plugin.
	Namespace = metav1.NamespaceDefault
	// AppLabel carries a workload's name on each of its pods.
	AppLabel = "app"
	// Image is what the containers run unless told otherwise.
	Image = "registry.example/app:1"
	// EBSDriver is the name of the EBS CSI driver.
	EBSDriver = "ebs.csi.aws.com"
	// CSINodeApp is the AppLabel of the driver's node plugin.
	CSINodeApp = "ebs-csi-node"
)

// Resources are quantities by name, as a manifest spells them: {"cpu": "500m"}.
type Resources map[corev1.ResourceName]string

// List parses the quantities, and panics on one that is malformed.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, quantity := range r {
		list[name] = resource.MustParse(quantity)
	}
	return list
}

// Pod returns a pod with one container and no controller.
func Pod(name string, requests Resources) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: objectMeta(name), Spec: template(name, requests).Spec}
}

// Deployment returns a Deployment. Only a real control plane runs it.
func Deployment(name string, replicas int32, requests Resources) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: objectMeta(name),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(name), Template: template(name, requests)},
	}
}

// DaemonSet returns a DaemonSet for every untainted Node.
func DaemonSet(name string, requests Resources) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: objectMeta(name),
		Spec:       appsv1.DaemonSetSpec{Selector: selector(name), Template: template(name, requests)},
	}
}

// CSINodePlugin returns the DaemonSet without which a simulated kubelet can
// neither mount nor unmount. Like the real one it is critical and tolerates everything.
func CSINodePlugin() *appsv1.DaemonSet {
	set := DaemonSet(CSINodeApp, nil)
	set.Namespace = metav1.NamespaceSystem
	set.Spec.Template.Spec.Containers[0].Image = "registry.example/ebs-csi-driver:1"
	set.Spec.Template.Spec.PriorityClassName = "system-node-critical"
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return set
}

// StatefulSet returns a StatefulSet whose pods start together and have no volumes.
func StatefulSet(name string, replicas int32, requests Resources) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: objectMeta(name),
		Spec: appsv1.StatefulSetSpec{
			Replicas: &replicas, Selector: selector(name), Template: template(name, requests),
			PodManagementPolicy: appsv1.ParallelPodManagement,
		},
	}
}

// Budget returns a PodDisruptionBudget over the pods of the named workload.
func Budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: objectMeta(app),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector(app), MinAvailable: new(intstr.FromInt32(minAvailable))},
	}
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: map[string]string{AppLabel: name}}
}

func selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: app}}
}

func template(app string, requests Resources) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{AppLabel: app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name:  "app",
			Image: Image,
			// The API server accepts a request for a GPU only with an equal limit.
			Resources: corev1.ResourceRequirements{Requests: requests.List(), Limits: requests.List()},
		}}},
	}
}

// Create creates, in order, objects of the kinds that this package builds.
func Create(ctx context.Context, client kubernetes.Interface, objects ...runtime.Object) error {
	for _, obj := range objects {
		var err error
		switch options := (metav1.CreateOptions{}); obj := obj.(type) {
		case *corev1.Pod:
			_, err = client.CoreV1().Pods(obj.Namespace).Create(ctx, obj, options)
		case *corev1.PersistentVolume:
			_, err = client.CoreV1().PersistentVolumes().Create(ctx, obj, options)
		case *corev1.PersistentVolumeClaim:
			_, err = client.CoreV1().PersistentVolumeClaims(obj.Namespace).Create(ctx, obj, options)
		case *appsv1.Deployment:
			_, err = client.AppsV1().Deployments(obj.Namespace).Create(ctx, obj, options)
		case *appsv1.DaemonSet:
			_, err = client.AppsV1().DaemonSets(obj.Namespace).Create(ctx, obj, options)
		case *appsv1.StatefulSet:
			_, err = client.AppsV1().StatefulSets(obj.Namespace).Create(ctx, obj, options)
		case *policyv1.PodDisruptionBudget:
			_, err = client.PolicyV1().PodDisruptionBudgets(obj.Namespace).Create(ctx, obj, options)
		default:
			return fmt.Errorf("cannot create a %T: use its typed client", obj)
		}
		if err != nil {
			return fmt.Errorf("creating a %T: %w", obj, err)
		}
	}
	return nil
}
