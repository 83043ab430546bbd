package templates

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

const (
	recordKind    = "template"
	recordVersion = 1

	// settleTime is how long a Node's agents get to lift their taints and report their devices.
	settleTime = 5 * time.Minute
	// youth is the age up to which a label is taken to come from software, not from someone's hand.
	youth = 20 * time.Minute
	// taintLife is how long a learned taint outlasts its Nodes. A wrong one keeps the
	// group at zero, where nothing can disprove it; forgetting a right one costs one scale-up.
	taintLife = time.Hour
)

// observations is the stored record of one set of launch settings, by instance type.
type observations map[string]observation

// observation is what the Nodes of one machine have reported.
type observation struct {
	Capacity    amounts `json:"capacity"`
	Allocatable amounts `json:"allocatable"`
	// Groups is by name. Labels and taints are not shared between groups, as a
	// script may take them from the group's tags.
	Groups map[string]marks `json:"groups,omitempty"`
}

// marks are the ways in which a group's Nodes differ from the derived labels and taints.
type marks struct {
	Labels map[string]string `json:"labels,omitempty"`
	Taints []corev1.Taint    `json:"taints,omitempty"`
	// Unseen is since when no Node has been there to bear the taints out.
	Unseen metav1.Time `json:"unseen,omitzero"`
	// Lifted holds the ids of derived taints that no settled Node has.
	Lifted []string `json:"lifted,omitempty"`
}

func (m marks) isEmpty() bool { return len(m.Labels)+len(m.Taints)+len(m.Lifted) == 0 }

// aged returns m as it stands if the group has no Node of that machine.
func (m marks) aged() marks {
	switch {
	case len(m.Taints) == 0:
	case m.Unseen.IsZero():
		m.Unseen = metav1.Now()
	case time.Since(m.Unseen.Time) >= taintLife:
		m.Taints, m.Unseen = nil, metav1.Time{}
	}
	return m
}

func (e *estimate) applyObserved(o observation) {
	// A device that Nodes have not reported may only be slow to appear, unless they report it under another name.
	renamed := slices.ContainsFunc(slices.Collect(maps.Keys(o.Capacity)), func(name corev1.ResourceName) bool { return strings.HasPrefix(string(name), "nvidia.com/") })
	maps.DeleteFunc(e.resources, func(name corev1.ResourceName, r Resource) bool {
		_, seen := o.Capacity[name]
		return !seen && (r.Capacity.IsZero() || renamed && name == cluster.GPUResource)
	})
	for name, capacity := range o.Capacity {
		derived := e.resources[name]
		e.offer(name, capacity, FromNodes)
		heldBack, expected := capacity-o.Allocatable[name], amountOf(name, derived.Capacity)-amountOf(name, derived.Allocatable)
		if heldBack != expected {
			e.deduct(name, "reserved", heldBack, FromNodes)
			continue
		}
		for _, d := range derived.Deductions {
			e.deduct(name, d.Name, amountOf(name, d.Amount), d.Source)
		}
	}
	m := o.Groups[e.plan.group]
	for key, value := range m.Labels {
		e.label(key, value, FromNodes)
	}
	for _, taint := range m.Taints {
		e.taint(taint, FromNodes)
	}
	for _, id := range m.Lifted {
		if _, ok := e.taints[id]; ok {
			e.lift(id)
		}
	}
}

// withResources returns o brought up to date with Nodes that are Ready.
func (o observation) withResources(nodes []*corev1.Node) observation {
	capacity, allocatable := amounts{}, amounts{}
	for _, node := range nodes {
		for name, quantity := range node.Status.Capacity {
			total, free := amountOf(name, quantity), amountOf(name, node.Status.Allocatable[name])
			if isDevice(name) {
				// One that is unhealthy, or whose plugin restarts, says nothing of the next node.
				free = total
			}
			if free > 0 || !isDevice(name) && !slices.Contains(coreResources, name) {
				capacity.lower(name, total)
				allocatable.lower(name, free)
			}
		}
	}
	for name := range o.Capacity {
		// Devices follow the cluster's present set-up. The rest is the lowest ever seen.
		if _, live := capacity[name]; !live || !isDevice(name) {
			capacity.lower(name, o.Capacity[name])
			allocatable.lower(name, o.Allocatable[name])
		}
	}
	for name := range capacity {
		lacks := func(node *corev1.Node) bool { return settled(node) && amountOf(name, node.Status.Capacity[name]) == 0 }
		if isDevice(name) && slices.ContainsFunc(nodes, lacks) {
			delete(capacity, name)
			delete(allocatable, name)
		}
	}
	o.Capacity, o.Allocatable = capacity, allocatable
	return o
}

func (a amounts) lower(name corev1.ResourceName, amount int64) {
	if old, ok := a[name]; !ok || amount < old {
		a[name] = amount
	}
}

func isDevice(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

func settled(node *corev1.Node) bool {
	ready := cluster.Condition(node, corev1.NodeReady).LastTransitionTime
	return time.Since(ready.Time) >= settleTime && time.Since(node.CreationTimestamp.Time) >= settleTime
}

// observeMarks returns m brought up to date with the group's Ready Nodes, from
// which our own marks have been taken. e is their derived estimate.
func (e *estimate) observeMarks(m marks, nodes []*corev1.Node) marks {
	old := slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { return !settled(n) })
	young := slices.DeleteFunc(slices.Clone(old), func(n *corev1.Node) bool { return time.Since(n.CreationTimestamp.Time) > youth })
	// Where user data hides labels, any Node's word is better than none.
	// Elsewhere it takes two young ones, so that a label set by hand is not promised.
	boot, witnesses := &e.launch.boot, nodes
	if !boot.HidesLabels {
		witnesses = young
	}
	next := marks{Labels: map[string]string{}, Taints: m.Taints, Lifted: m.Lifted}
	maps.Copy(next.Labels, m.Labels)
	if boot.HidesLabels || len(witnesses) >= 2 {
		maps.Copy(next.Labels, witnesses[0].Labels)
	}
	maps.DeleteFunc(next.Labels, func(key, value string) bool {
		differs := func(n *corev1.Node) bool { has, ok := n.Labels[key]; return !ok || has != value }
		return slices.ContainsFunc(old, differs) || slices.ContainsFunc(witnesses, differs) || !e.canLearn(key, value, nodes[0])
	})
	if len(old) > 0 {
		candidates := m.Taints
		if boot.HidesTaints && len(young) > 0 {
			candidates = young[0].Spec.Taints
		}
		next.Taints, next.Lifted = e.observeTaints(candidates, old)
	}
	return next
}

// observeTaints keeps the candidates that all Nodes have. Only a young Node
// whose user data hides its taints proposes new ones: a wrong taint would keep
// the group from growing, and so from ever showing that it is wrong.
func (e *estimate) observeTaints(candidates []corev1.Taint, nodes []*corev1.Node) (added []corev1.Taint, lifted []string) {
	counts := map[string]int{}
	for _, node := range nodes {
		for _, taint := range node.Spec.Taints {
			counts[taintID(taint)]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(e.taints)) {
		if counts[id] == 0 && e.taints[id].Source == FromUserData {
			lifted = append(lifted, id)
		}
	}
	for _, taint := range candidates {
		_, derived := e.taints[taintID(taint)]
		stated := slices.ContainsFunc(e.plan.overrides.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		if counts[taintID(taint)] == len(nodes) && !derived && !stated && !cluster.IsPassingTaint(taint.Key) {
			added = append(added, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return added, lifted
}

var (
	perNodeKeys   = regexp.MustCompile(`(?i)hostname|zone|^topology\.|eniconfig|timestamp|exclude-from-external|^warmscaler/|^k8s\.io/cloud-provider-aws$`)
	perNodeValues = regexp.MustCompile(`\b(i|eni|subnet|cr)-[0-9a-f]{8,}|\d+[.-]\d+[.-]\d+[.-]\d+|\b[a-z]{3,5}\d-az\d`)
	// These match key=value.
	spotLabels     = regexp.MustCompile(`(?i)=(ec2)?spot$|spot.*=(true|yes)$`)
	onDemandLabels = regexp.MustCompile(`(?i)=(on[-_]?demand|normal)$|spot.*=(false|no)$`)
)

// canLearn reports whether a label says something that holds for the next
// node too, and that no other source says.
func (e *estimate) canLearn(key, value string, node *corev1.Node) bool {
	derived, isDerived := e.labels[key]
	_, stated := e.plan.overrides.Labels[key]
	inZone := func(zone string) bool { return strings.Contains(value, zone) }
	return !stated && (!isDerived || derived.Source == FromUserData && derived.Value != value) &&
		!perNodeKeys.MatchString(key) && !perNodeValues.MatchString(value) && value != node.Name && !slices.ContainsFunc(e.plan.zones, inZone) &&
		e.fitsMarket(key+"="+value)
}

// fitsMarket reports false for a label that names another market than the next
// node's. Nodes bought before a change of policy match the new settings too.
func (m machine) fitsMarket(label string) bool {
	return (m.market == cloud.Spot || !spotLabels.MatchString(label)) && (m.market == cloud.OnDemand || !onDemandLabels.MatchString(label))
}
