// Package prepull has the kubelet of a warming node pull images, and learns
// which images are worth it.
//
// The pulls are done by pods that are pinned to the node and whose containers
// can never be created, so no code from an image runs. They are made in one
// namespace only, and pass the restricted Pod Security Standard.
package prepull

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// retryFor lets the kubelet try a named image three times, at its own back-off.
// A learned image is not waited for again: it may need a secret that we do not give it.
const retryFor = time.Minute

var restricted = map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}

// Job is what one instance should pull.
type Job struct {
	Instance cloud.InstanceID
	Node     *corev1.Node
	// Secrets apply to the Named images only.
	Named, Secrets, Learned []string
	Timeout                 time.Duration
}

// Result is how a pull ended.
type Result string

// The results.
const (
	Pulled   Result = "pulled"
	Failed   Result = "failed"
	TimedOut Result = "timed_out"
)

// Pull is the outcome for one image.
type Pull struct {
	Image  string
	Result Result
	// Cause explains a failure.
	Cause string
}

// Puller runs jobs. Calls for one instance must not overlap.
type Puller struct {
	client    kubernetes.Interface
	namespace string
	pods      cache.SharedIndexInformer

	mu       sync.Mutex
	attempts map[cloud.InstanceID]*attempt
}

type attempt struct{ began, failingSince time.Time }

// NewPuller returns a puller that sees its pods once Run is called.
func NewPuller(client kubernetes.Interface, namespace string) *Puller {
	return &Puller{
		client:    client,
		namespace: namespace,
		attempts:  map[cloud.InstanceID]*attempt{},
		pods: coreinformers.NewFilteredPodInformer(client, namespace, 0, nil, func(o *metav1.ListOptions) {
			o.LabelSelector = InstanceLabel
		}),
	}
}

// Run calls changed for each instance whose pods change, until ctx ends.
func (p *Puller) Run(ctx context.Context, changed func(cloud.InstanceID)) {
	// Users need the namespace for their secrets. If it cannot be made, the first job says why.
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	_ = cluster.EnsureNamespace(limited, p.client, p.namespace, restricted)
	cancel()

	_ = p.pods.SetTransform(slim) // Fails only on a running informer.
	defer cluster.OnChange(p.pods, func(pod *corev1.Pod) { changed(cloud.InstanceID(pod.Labels[InstanceLabel])) })()
	p.pods.RunWithContext(ctx)
}

// Advance starts the job, or looks in on it. It returns the outcome so far and
// how much longer the job may take, which is zero once it is over.
func (p *Puller) Advance(ctx context.Context, job Job) (pulls []Pull, left time.Duration) {
	a, now := p.attempt(job.Instance), time.Now()
	var pending, failing bool
	for _, wanted := range job.pods() {
		pod, err := p.ensure(ctx, wanted)
		if created := pod.CreationTimestamp.Time; !created.IsZero() && created.Before(a.began.Truncate(time.Second)) {
			a.began = created // A predecessor began the job.
		}
		for _, container := range pod.Spec.Containers {
			pull, over := resultOf(pod, container)
			switch {
			case err != nil:
				pull.Cause, failing = err.Error(), true
			case !over:
				pull.Result, pending = TimedOut, true
			case pull.Result == Failed && pod.Name == podName(job.Instance, named):
				failing = true
			}
			pulls = append(pulls, pull)
		}
	}
	if failing && a.failingSince.IsZero() {
		a.failingSince = now
	}
	left = max(0, a.began.Add(job.Timeout).Sub(now))
	switch {
	case pending:
		return pulls, left
	case failing:
		return pulls, min(left, max(0, a.failingSince.Add(retryFor).Sub(now)))
	default:
		return pulls, 0
	}
}

// Began reports whether the instance has a job under way.
func (p *Puller) Began(id cloud.InstanceID) bool {
	return p.cached(podName(id, named)) != nil || p.cached(podName(id, learned)) != nil
}

// Clear ends the instance's job, if it has one.
func (p *Puller) Clear(ctx context.Context, id cloud.InstanceID) error {
	p.mu.Lock()
	delete(p.attempts, id)
	p.mu.Unlock()
	var errs []error
	for _, from := range []source{named, learned} {
		if pod := p.cached(podName(id, from)); pod != nil {
			err := p.client.CoreV1().Pods(p.namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
			if err != nil && !apierrors.IsNotFound(err) {
				errs = append(errs, fmt.Errorf("delete pod %s/%s: %w", p.namespace, pod.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

// create makes the pod, and first its namespace if that is missing.
func (p *Puller) create(ctx context.Context, pod *corev1.Pod) error {
	pods := p.client.CoreV1().Pods(p.namespace)
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		if err = cluster.EnsureNamespace(ctx, p.client, p.namespace, restricted); err == nil {
			_, err = pods.Create(ctx, pod, metav1.CreateOptions{})
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create a pod in namespace %s: %w", p.namespace, err)
	}
	return nil
}

// ensure returns the pod as the kubelet last reported it, or else wanted.
func (p *Puller) ensure(ctx context.Context, wanted *corev1.Pod) (*corev1.Pod, error) {
	if pod := p.cached(wanted.Name); pod != nil {
		return pod, nil
	}
	return wanted, p.create(ctx, wanted)
}

func (p *Puller) cached(name string) *corev1.Pod {
	item, _, _ := p.pods.GetStore().GetByKey(p.namespace + "/" + name)
	pod, _ := item.(*corev1.Pod)
	return pod
}

func (p *Puller) attempt(id cloud.InstanceID) *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attempts[id] == nil {
		p.attempts[id] = &attempt{began: time.Now()}
	}
	return p.attempts[id]
}

// slim keeps what Advance reads. It also drops the containers that an admission
// webhook has added, whose state says nothing about our pulls.
func slim(item any) (any, error) {
	if pod, ok := item.(*corev1.Pod); ok {
		var ours []corev1.Container
		for _, c := range pod.Spec.Containers {
			if strings.HasPrefix(c.Name, containerPrefix) {
				ours = append(ours, corev1.Container{Name: c.Name, Image: c.Image})
			}
		}
		pod.ManagedFields, pod.Spec = nil, corev1.PodSpec{Containers: ours}
	}
	return item, nil
}
