package termination

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/batch"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/eviction"
)

const (
	// stuckAfter is how long past its grace period a pod is waited for.
	stuckAfter = time.Minute
	// namesPerMessage keeps an Event short enough to read.
	namesPerMessage = 5
	listTimeout     = 30 * time.Second
)

// blockers is what stands between a node and its release.
type blockers struct {
	pods    []*corev1.Pod
	volumes []attachments.Attachment
	// stuck pods should leave and will not, so they and their volumes block nothing.
	stuck []*corev1.Pod
}

func (b blockers) none() bool { return len(b.pods) == 0 && len(b.volumes) == 0 }

// sortBlockers sorts out the pods and attachments of a node that began to leave at since.
func sortBlockers(ctx context.Context, client kubernetes.Interface, pods []*corev1.Pod, attached []attachments.Attachment, since time.Time) (b blockers, err error) {
	var staying []*corev1.Pod
	for _, pod := range slices.SortedFunc(slices.Values(pods), byName) {
		switch {
		case eviction.Finished(pod):
		case eviction.Stays(pod):
			staying = append(staying, pod)
		case overdue(pod) || cameBack(pod, since):
			b.stuck = append(b.stuck, pod)
		default:
			b.pods = append(b.pods, pod)
		}
	}
	b.volumes, err = attachments.Awaited(ctx, client, attached, append(staying, b.stuck...))
	return b, err
}

func byName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// overdue reports whether the kubelet should long since have stopped the pod. A
// deletionTimestamp is the end of the grace period.
func overdue(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > stuckAfter
}

// cameBack reports whether the pod was put on the node in spite of the fence, as
// its successors would be.
func cameBack(pod *corev1.Pod, since time.Time) bool {
	return pod.DeletionTimestamp == nil && pod.CreationTimestamp.Unix() >= since.Unix() &&
		slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(klog.Background(), &fenceTaint, false)
		})
}

// describe names each blocker. refusal says why a pod cannot be evicted, or nothing.
func (b blockers) describe(refusal func(*corev1.Pod) string) []string {
	var refused, rest []string
	for _, pod := range b.pods {
		if why := refusal(pod); why != "" {
			refused = append(refused, fmt.Sprintf("pod %s (%s)", eviction.Name(pod), why))
		} else {
			rest = append(rest, "pod "+eviction.Name(pod))
		}
	}
	for _, a := range b.volumes {
		rest = append(rest, "volume "+a.Volume)
	}
	return append(refused, rest...)
}

func podNames(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for n, pod := range pods {
		names[n] = eviction.Name(pod)
	}
	return names
}

func enumerate(names []string) string {
	if more := len(names) - namesPerMessage; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namesPerMessage], ", "), more)
	}
	return strings.Join(names, ", ")
}

// newRegistrationReader tells whether an instance has a Node. The API server
// cannot select by provider id, so callers share one listing.
func newRegistrationReader(client kubernetes.Interface) *batch.Reader[cloud.InstanceID, bool] {
	return batch.NewReader(time.Second, func(ctx context.Context, _ []cloud.InstanceID) (map[cloud.InstanceID]bool, error) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		registered := map[cloud.InstanceID]bool{}
		return registered, cluster.EachNode(ctx, client, func(node *corev1.Node) {
			id, _ := cluster.InstanceOf(node)
			registered[id] = true
		})
	})
}
