package termination

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/eviction"
	"github.com/warmscaler/warmscaler/nodegroups"
)

const nodesAtOnce = 16

// Hold is an instance that is being seen off.
type Hold struct {
	Group    string               `json:"group"`
	Instance cloud.InstanceID     `json:"instance"`
	State    cloud.LifecycleState `json:"state"`
	// Node is empty if the instance has none.
	Node string `json:"node,omitempty"`
	// WaitingFor names pods, with any budget that blocks them, and volumes. If
	// it is empty, the instance is about to go or waits for another hook.
	WaitingFor []string `json:"waitingFor"`
	// Deadline is zero if warmscaler has not taken the node up. It is earlier in
	// fact if the timeouts exceed what the hook allows.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Holds lists the instances that wait on a terminating hook or are being
// drained. It only reads, and needs no running controller.
func Holds(ctx context.Context, client kubernetes.Interface, snapshot *nodegroups.Snapshot) ([]Hold, error) {
	nodes := map[cloud.InstanceID]*corev1.Node{}
	err := cluster.EachNode(ctx, client, func(node *corev1.Node) {
		id, ok := cluster.InstanceOf(node)
		if _, listed := snapshot.Instance(id); ok && (waits(listed.State) || departureOf(node) != nil) {
			nodes[id] = node
		}
	})
	if err != nil {
		return nil, err
	}
	holds := listHolds(snapshot, nodes)
	if !slices.ContainsFunc(holds, func(h Hold) bool { return h.Node != "" }) {
		return holds, nil
	}
	attached, err := attachments.Read(ctx, client)
	if err != nil {
		return nil, err
	}
	budgets := exhaustedBudgets(ctx, client)

	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for n, hold := range holds {
		if hold.Node == "" {
			continue
		}
		group.Go(func() error {
			since := time.Now()
			if d := departureOf(nodes[hold.Instance]); d != nil {
				since = d.Since
			}
			pods, err := eviction.PodsOn(ctx, client, hold.Node)
			if err != nil {
				return err
			}
			drivers := snapshot.Group(hold.Group).Settings.Termination.VolumeDrivers
			b, err := sortBlockers(ctx, client, pods, attachments.OfDrivers(attached[hold.Node], drivers), since)
			holds[n].WaitingFor = b.describe(budgets.blocking)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return holds, nil
}

func listHolds(snapshot *nodegroups.Snapshot, nodes map[cloud.InstanceID]*corev1.Node) (holds []Hold) {
	for _, g := range snapshot.Groups() {
		for _, listed := range g.AllInstances() {
			hold := Hold{Group: g.Name, Instance: listed.ID, State: listed.State}
			if node := nodes[listed.ID]; node != nil {
				hold.Node = node.Name
				if d := departureOf(node); d != nil {
					hold.Deadline = d.deadlines(g.Settings.Termination, cloud.Hook{}).release
				}
			}
			// Only the departure tells a returning instance from a new one.
			departing := !hold.Deadline.IsZero() && (waits(listed.State) || listed.State == cloud.InService)
			if g.Settings.Termination.Enabled && (departing || (waits(listed.State) && listed.State.Terminating())) {
				holds = append(holds, hold)
			}
		}
	}
	return holds
}

type budgets []policyv1.PodDisruptionBudget

// exhaustedBudgets returns those that allow no disruption now. They only add
// detail, so a reader who may not list them goes without.
func exhaustedBudgets(ctx context.Context, client kubernetes.Interface) budgets {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := client.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(list.Items, func(b policyv1.PodDisruptionBudget) bool { return b.Status.DisruptionsAllowed > 0 })
}

func (bs budgets) blocking(pod *corev1.Pod) string {
	for _, b := range bs {
		if b.Namespace != pod.Namespace || pod.DeletionTimestamp != nil {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return "blocked by the PodDisruptionBudget " + b.Name
		}
	}
	return ""
}
