package prepull

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// createNamespace makes the namespace for a bare `warmscaler serve`. The chart
// brings its own, and grants no right to create one.
func (p *Puller) createNamespace(ctx context.Context) error {
	_, err := p.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:   p.namespace,
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("it does not exist and cannot be created: %w", err)
	}
	return nil
}

// create makes the pod, and first its namespace if that is missing.
func (p *Puller) create(ctx context.Context, pod *corev1.Pod) error {
	pods := p.client.CoreV1().Pods(p.namespace)
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		if err = p.createNamespace(ctx); err == nil {
			_, err = pods.Create(ctx, pod, metav1.CreateOptions{})
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create a pod in namespace %s: %w", p.namespace, err)
	}
	return nil
}
