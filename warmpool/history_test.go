package warmpool

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

// sightingOf reads "STATE" or "STATE/NODE", where NODE is ready, fenced or drained.
func sightingOf(text string, at time.Time) sighting {
	state, kind, hasNode := strings.Cut(text, "/")
	s := sighting{state: cloud.LifecycleState(state), poolState: cloud.WarmedStopped, at: at}
	if !hasNode {
		return s
	}
	s.node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	switch kind {
	case "fenced":
		s.node.Labels = map[string]string{cluster.PoolLabel: "true"}
	case "drained":
		s.node.Spec.Taints = []corev1.Taint{{Key: cluster.ToBeDeletedTaint}}
	}
	return s
}

func TestHistory(t *testing.T) {
	step := func(n int64) time.Time { return time.Unix(n, 0) }
	for sightings, want := range map[string]history{
		// The hold is timed from the hook, since metal takes many minutes to reach it.
		"Warmed:Pending Warmed:Pending:Wait Warmed:Pending:Wait/fenced": {Stage: warming, Since: step(2), Warm: true, Node: "n"},
		"Warmed:Pending:Wait/fenced Warmed:Stopped Pending InService":   {Stage: joining, Since: step(4), Warm: true, Node: "n", Slept: step(2)},
		"Warmed:Running/fenced InService/fenced":                        {Stage: joining, Since: step(2), Warm: true, Node: "n"},
		"Warmed:Stopped InService/ready":                                {Stage: serving, Since: step(2)},
		// Its rest went unseen, so its Node's readiness is in doubt from now.
		"Warmed:Pending:Wait/fenced Pending/fenced": {Stage: starting, Since: step(2), Warm: true, Node: "n", Slept: step(2)},
		// A node that fails in service is not ours to replace.
		"Warmed:Stopped/fenced InService/ready InService": {Stage: serving, Since: step(2)},

		"InService/ready Warmed:Pending:Wait/drained Warmed:Running/fenced": {Stage: resting, Since: step(3), Warm: true, Node: "n", Returns: 1},
		"InService/ready Warmed:Stopped InService/ready Warmed:Pending":     {Stage: returning, Since: step(4), Warm: true, Returns: 2},
		"Warmed:Pending:Wait/drained":                                       {Stage: returning, Since: step(1), Warm: true, Node: "n"},
		// To the pool and back between two polls.
		"InService/ready Pending/drained": {Stage: starting, Since: step(2), Warm: true, Node: "n", Slept: step(2), Returns: 1},

		// Old replies.
		"InService/ready Pending:Wait/ready InService/ready": {Stage: serving, Since: step(1)},
		"Warmed:Stopped Warmed:Pending:Wait":                 {Stage: resting, Since: step(1), Warm: true, Slept: step(1)},
	} {
		var got history
		for i, text := range strings.Fields(sightings) {
			got = got.after(sightingOf(text, step(int64(i+1))))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", sightings, diff)
		}
	}
}
