package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warmscaler/warmscaler/nodegroups"
)

// generation is what sets a range of Cluster Autoscaler releases apart on the wire.
type generation struct {
	releases            string
	old, current, flags bool
}

var generations = []generation{
	{releases: "1.30 to 1.32", old: true},
	{releases: "1.33 to 1.34.1", old: true, flags: true},
	{releases: "1.34.2 to 1.34.5", old: true, current: true, flags: true},
	{releases: "1.35 and 1.36", current: true, flags: true},
}

// defaults returns the options that the generation sends.
func (g generation) defaults(unneeded, unready, provision time.Duration) message {
	m := fields(double(1, 0.5), double(2, 0.6))
	for i, d := range []time.Duration{unneeded, unready, provision} {
		if g.old {
			m = fields(m, nested(protowire.Number(3+i), varint(1, d.Nanoseconds())))
		}
		if g.current {
			m = fields(m, nested(protowire.Number(8+i), varint(1, int64(d.Seconds()))))
		}
	}
	if g.flags {
		m = fields(m, varint(6, 1), varint(7, 1))
	}
	return m
}

// https://github.com/kubernetes/autoscaler/pull/8747
func TestEachGenerationReadsTheTemplate(t *testing.T) {
	w := newWorld(group("workers", nil))
	want := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{"ephemeral-storage": resource.MustParse("28Gi")}}}
	w.templates["workers"] = want
	reply := call(t, connect(t, w, (*Server).ServeProvider), providerService+"NodeGroupTemplateNodeInfo", text(1, "workers"))

	for _, g := range generations {
		field := protowire.Number(1)
		if g.current {
			field = 2
		}
		got := &corev1.Node{}
		if err := got.Unmarshal(reply.get(field)); err != nil {
			t.Fatalf("%s: %v", g.releases, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: template (-want +got):\n%s", g.releases, diff)
		}
	}
}

func TestEachGenerationGetsItsDefaultsWithTheOverride(t *testing.T) {
	conn := connect(t, newWorld(group("tagged", optionTags)), (*Server).ServeProvider)
	for _, g := range generations {
		t.Run(g.releases, func(t *testing.T) {
			got := call(t, conn, providerService+"NodeGroupGetOptions", text(1, "tagged"), nested(2, g.defaults(10*time.Minute, 0, 15*time.Minute))).get(1)

			if got.double(1) != 0.5 || got.double(2) != 0.6 {
				t.Errorf("thresholds are %v and %v, want the defaults", got.double(1), got.double(2))
			}
			if g.flags && (got.int(6) != 1 || got.int(7) != 1) {
				t.Error("a default of true was lost")
			}
			for i, want := range []time.Duration{2 * time.Hour, 0, 15 * time.Minute} {
				old, current := protowire.Number(3+i), protowire.Number(8+i)
				if !got.has(old) || got.get(old).int(1) != want.Nanoseconds() {
					t.Errorf("field %d is %v, want %v in nanoseconds", old, got.all(old), want)
				}
				if !got.has(current) || got.get(current).int(1) != int64(want.Seconds()) {
					t.Errorf("field %d is %v, want %v in seconds", current, got.all(current), want)
				}
			}
		})
	}
}

// https://github.com/kubernetes/autoscaler/issues/10245
func TestGroupWithoutOverridesGetsNoOptions(t *testing.T) {
	conn := connect(t, newWorld(group("plain", nil)), (*Server).ServeProvider)
	for _, g := range generations {
		if reply := call(t, conn, providerService+"NodeGroupGetOptions", text(1, "plain"), nested(2, g.defaults(1, 2, 3))); len(reply) > 0 {
			t.Errorf("%s: got options %x, want none", g.releases, reply)
		}
	}
}

func TestReadsOnTheWire(t *testing.T) {
	g := group("workers", nil, "i-1")
	ng := g.NodeGroups[0]
	ng.Target, ng.Members = 3, append(ng.Members,
		nodegroups.Member{ProviderID: "leaving", Phase: nodegroups.Deleting},
		nodegroups.Member{ProviderID: "short", Phase: nodegroups.Creating, Failure: &nodegroups.Failure{Code: nodegroups.NoCapacity, Message: "sold out"}},
		nodegroups.Member{ProviderID: "broken", Phase: nodegroups.Creating, Failure: &nodegroups.Failure{Code: nodegroups.BadLaunch, Message: "no AMI"}},
	)
	conn := connect(t, newWorld(g), (*Server).ServeProvider)
	describe := func(m message) string { return fmt.Sprintf("%s %d-%d", m.get(1), m.int(2), m.int(3)) }

	got := []string{
		describe(call(t, conn, providerService+"NodeGroups").get(1)),
		describe(call(t, conn, providerService+"NodeGroupForNode", nested(1, text(1, "aws:///a/i-1"), text(2, "node"))).get(1)),
		fmt.Sprint(call(t, conn, providerService+"NodeGroupTargetSize", text(1, "workers")).int(1)),
		string(call(t, conn, providerService+"GPULabel").get(1)),
		fmt.Sprint(len(call(t, conn, providerService+"GetAvailableGPUTypes").all(1)), " GPU types"),
	}
	for _, i := range call(t, conn, providerService+"NodeGroupNodes", text(1, "workers")).all(1) {
		failure := i.get(2).get(2)
		got = append(got, fmt.Sprintf("%s state=%d %s/%s/%d", i.get(1), i.get(2).int(1), failure.get(1), failure.get(2), failure.int(3)))
	}
	want := []string{
		"workers 1-9", "workers 1-9", "3", "k8s.amazonaws.com/accelerator", "8 GPU types",
		"aws:///a/i-1 state=1 //0",
		"leaving state=3 //0",
		"short state=2 InsufficientCapacity/sold out/1",
		"broken state=2 InvalidLaunchSettings/no AMI/99",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("replies (-want +got):\n%s", diff)
	}
}

func TestWritesOnTheWire(t *testing.T) {
	w := newWorld(group("workers", nil))
	conn := connect(t, w, (*Server).ServeProvider)

	call(t, conn, providerService+"NodeGroupIncreaseSize", varint(1, 2), text(2, "workers"))
	call(t, conn, providerService+"NodeGroupDecreaseTargetSize", varint(1, -3), text(2, "workers"))
	call(t, conn, providerService+"NodeGroupDeleteNodes", nested(1, text(1, "one")), nested(1, text(1, "two")), text(2, "workers"))
	call(t, conn, providerService+"Cleanup")
	call(t, conn, providerService+"Refresh")

	want := []resizeCall{
		{Method: "Increase", ID: "workers", N: 2},
		{Method: "Decrease", ID: "workers", N: 3},
		{Method: "Delete", ID: "workers", ProviderIDs: []string{"one", "two"}},
	}
	w.change(func() {
		if diff := cmp.Diff(want, w.resizes); diff != "" {
			t.Errorf("resizes (-want +got):\n%s", diff)
		}
	})
}

func TestPricingIsUnimplementedInEachGeneration(t *testing.T) {
	conn := connect(t, newWorld(), (*Server).ServeProvider)
	moment := varint(1, 1_700_000_000)
	for method, requests := range map[string][]message{
		"PricingNodePrice": {fields(nested(1), nested(2, moment), nested(3, moment)), fields(nested(1), nested(4, moment), nested(5, moment))},
		"PricingPodPrice":  {fields(nested(1), nested(2, moment), nested(3, moment)), fields(nested(4), nested(5, moment), nested(6, moment))},
	} {
		for _, request := range append(requests, fields(requests...)) {
			if _, err := tryCall(t, conn, providerService+method, request); status.Code(err) != codes.Unimplemented {
				t.Errorf("%s: got %v, want Unimplemented", method, err)
			}
		}
	}
}
