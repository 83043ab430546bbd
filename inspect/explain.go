package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/nodegroups"
	"github.com/warmscaler/warmscaler/templates"
)

// Explanation is a group's template, with where each part of it came from.
type Explanation struct {
	*templates.Template
	// Zone is set if one part of a split group was asked for.
	Zone        string    `json:"zone,omitempty"`
	IgnoredTags []string  `json:"ignoredTags,omitempty"`
	LiveNode    *LiveNode `json:"liveNode,omitempty"`
	Fits        []Fit     `json:"fits,omitempty"`
}

// LiveNode is what the group's newest Ready Node reports.
type LiveNode struct {
	Name        string              `json:"name"`
	Capacity    corev1.ResourceList `json:"capacity"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	Labels      map[string]string   `json:"labels"`
	Taints      []corev1.Taint      `json:"taints,omitempty"`
}

// Explain works out the template of a group, or of one node group of a split
// one, and whether each workload's pod would fit a new node of it.
func (t Target) Explain(ctx context.Context, name string, workloads []Workload) (Explanation, error) {
	snapshot, err := nodegroups.Read(ctx, t.Cloud, t.Discovery, t.Settings)
	if err != nil {
		return Explanation{}, err
	}
	g, zone, err := findGroup(snapshot, strings.TrimSpace(name))
	if err != nil {
		return Explanation{}, err
	}
	nodes, err := t.readNodes(ctx)
	if err != nil {
		return Explanation{}, err
	}
	results, err := templates.Read(ctx, templates.Sources{Cloud: t.Cloud, Client: t.Client, Namespace: t.Namespace, Nodes: slices.Collect(maps.Values(nodes))}, g)
	if err != nil {
		return Explanation{}, err
	}
	if err := results[g.Name].Err; err != nil {
		return Explanation{}, fmt.Errorf("group %s has no template: %w", g.Name, err)
	}
	e := Explanation{Template: results[g.Name].Template.InZone(zone), Zone: zone, LiveNode: liveNode(g, zone, nodes)}
	for _, problem := range g.Settings.Problems {
		e.IgnoredTags = append(e.IgnoredTags, problem.String())
	}
	if len(workloads) == 0 {
		return e, nil
	}
	daemonSets, err := t.Client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return Explanation{}, fmt.Errorf("list DaemonSets, which share the node with the pod: %w", err)
	}
	for _, w := range workloads {
		e.Fits = append(e.Fits, bestFit(w, e.Template, zonesToTry(g, zone), daemonSets.Items))
	}
	return e, nil
}

func findGroup(snapshot *nodegroups.Snapshot, name string) (g *nodegroups.Group, zone string, err error) {
	if g := snapshot.Group(name); g != nil {
		return g, "", nil
	}
	if part := snapshot.NodeGroup(name); part != nil {
		return snapshot.Group(part.Group), part.Zone, nil
	}
	var names []string
	for _, g := range snapshot.Groups() {
		names = append(names, g.Name)
	}
	if len(names) == 0 {
		return nil, "", fmt.Errorf("there is no group %q, nor any other: check the name, the discovery flags and the region", name)
	}
	return nil, "", fmt.Errorf("there is no group %q among those discovered: %s", name, firstFew(names))
}

// zonesToTry returns the zones of the node groups that Cluster Autoscaler would consider.
func zonesToTry(g *nodegroups.Group, zone string) []string {
	if zone != "" || len(g.NodeGroups) == 0 {
		return []string{zone}
	}
	var zones []string
	for _, part := range g.NodeGroups {
		zones = append(zones, part.Zone)
	}
	return zones
}

func liveNode(g *nodegroups.Group, zone string, nodes nodeIndex) *LiveNode {
	var newest *corev1.Node
	for _, instance := range g.Instances {
		node := nodes[instance.ID]
		if node == nil || instance.State != cloud.InService || !cluster.IsReady(node) || zone != "" && instance.Zone != zone {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&node.CreationTimestamp) {
			newest = node
		}
	}
	if newest == nil {
		return nil
	}
	return &LiveNode{newest.Name, newest.Status.Capacity, newest.Status.Allocatable, newest.Labels, newest.Spec.Taints}
}
