//go:build e2e

package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/warmscaler/warmscaler/server/providerpb"
	"github.com/warmscaler/warmscaler/simulator"
)

const (
	// loopEvery and rpcTimeout are Cluster Autoscaler's defaults.
	loopEvery  = 10 * time.Second
	rpcTimeout = 5 * time.Second
	// observeFor outlasts the in-tree provider's one-minute refresh.
	observeFor = 70 * time.Second
)

// BenchmarkScale measures start-up, one loop of Cluster Autoscaler's calls,
// behaviour at rest and in an outage, and memory.
func BenchmarkScale(b *testing.B) {
	for _, groups := range []int{20, 500, 5000} {
		b.Run(fmt.Sprintf("groups=%d", groups), func(b *testing.B) {
			w := newWorld(b, groups)
			all := []*running{empty.start(b, w.Cluster)}
			// The peer goes first: it is idle unless called, so the calls at rest can be told apart.
			for _, k := range slices.Backward(providers()) {
				r := k.start(b, w.Cluster)
				all = append(all, r)
				w.measureStart(b, r)
				w.awaitRest(b)
				if groups == 500 {
					measure(b, "rest/"+r.name, func(b *testing.B) map[string]float64 { return w.callsAtRest(b, r) })
				}
			}
			w.measureLoops(b, all)
			for _, r := range all[1:] {
				if groups == 500 {
					measure(b, "slowest-read/"+r.name, func(b *testing.B) map[string]float64 { return w.slowestReads(b, r) })
				}
				report(b, "memory/"+r.name, map[string]float64{"peak-MiB": r.peakMiB()})
			}
		})
	}
}

func (w *world) measureStart(b *testing.B, r *running) {
	b.Helper()
	listed, err := r.NodeGroups(b.Context(), &pb.NodeGroupsRequest{})
	if check(b, err); len(listed.GetNodeGroups()) != len(w.groups) {
		b.Fatalf("%s lists %d groups of %d", r.name, len(listed.GetNodeGroups()), len(w.groups))
	}
	for _, id := range w.groups {
		await(b, 20*time.Millisecond, func() bool {
			_, err := r.NodeGroupTemplateNodeInfo(b.Context(), &pb.NodeGroupTemplateNodeInfoRequest{Id: id})
			return err == nil
		})
	}
	report(b, "start/"+r.name, map[string]float64{"s-to-groups": r.tookToServe.Seconds(), "s-to-templates": time.Since(r.startedAt).Seconds()})
}

// awaitRest waits out the work of a first start, such as putting hooks on every group.
func (w *world) awaitRest(b *testing.B) {
	b.Helper()
	await(b, 0, func() bool {
		writes, version := len(w.AWS.Writes()), w.nodesVersion(b)
		time.Sleep(5 * time.Second)
		return len(w.AWS.Writes()) == writes && w.nodesVersion(b) == version
	})
}

// callsAtRest counts AWS calls while Cluster Autoscaler does nothing but refresh.
func (w *world) callsAtRest(b *testing.B, r *running) map[string]float64 {
	b.Helper()
	const period = 3 * time.Minute
	before, start := w.AWS.Calls(), time.Now()
	for time.Since(start) < period {
		_, err := r.Refresh(b.Context(), &pb.RefreshRequest{})
		check(b, err)
		time.Sleep(loopEvery)
	}
	return map[string]float64{"aws-calls/s": float64(w.AWS.Calls()-before) / time.Since(start).Seconds()}
}

// measureLoops takes turns, so that a noisy moment harms no one contender.
func (w *world) measureLoops(b *testing.B, all []*running) {
	b.Helper()
	rounds := min(101, max(5, 7500/len(w.groups)))
	totals, byRPC := map[*running][]time.Duration{}, map[*running]map[string][]time.Duration{}
	for _, r := range all {
		byRPC[r] = map[string][]time.Duration{}
	}
	for range rounds {
		for _, r := range all {
			// The in-tree provider reads AWS in one Refresh a minute, which is not the cost of a loop.
			_, err := r.Refresh(b.Context(), &pb.RefreshRequest{})
			check(b, err)
			totals[r] = append(totals[r], timed(func() {
				w.loop(b.Context(), r, func(rpc string, took time.Duration, err error) {
					check(b, err)
					byRPC[r][rpc] = append(byRPC[r][rpc], took)
				})
			}))
		}
	}
	for _, r := range all {
		figures := map[string]float64{"ms/loop": milliseconds(median(totals[r])), "x-floor": float64(median(totals[r])) / float64(median(totals[all[0]]))}
		for rpc, samples := range byRPC[r] {
			figures["µs/"+rpc] = 1000 * milliseconds(median(samples))
		}
		report(b, "loop/"+r.name, figures)
	}
}

// slowestReads finds the slowest read with AWS healthy, and with AWS hanging.
func (w *world) slowestReads(b *testing.B, r *running) map[string]float64 {
	b.Helper()
	slowest := func() (worst time.Duration) {
		for start := time.Now(); time.Since(start) < observeFor && worst < rpcTimeout; time.Sleep(loopEvery) {
			ctx, cancel := context.WithTimeout(b.Context(), 2*rpcTimeout)
			w.loop(ctx, r, func(_ string, took time.Duration, _ error) { worst = max(worst, took) })
			cancel()
		}
		return worst
	}
	healthy := slowest()
	defer w.AWS.Inject(simulator.Fault{Effect: simulator.Hang})()
	return map[string]float64{"ms-healthy": milliseconds(healthy), "ms-hanging": milliseconds(slowest())}
}

var defaults = &pb.NodeGroupAutoscalingOptions{
	ScaleDownUtilizationThreshold: 0.5, ScaleDownGpuUtilizationThreshold: 0.5,
	ScaleDownUnneededDuration: durationpb.New(10 * time.Minute), ScaleDownUnreadyDuration: durationpb.New(20 * time.Minute),
	MaxNodeProvisionDuration: durationpb.New(15 * time.Minute),
}

// loop makes one loop's calls in sequence: four per group and one per node.
func (w *world) loop(ctx context.Context, r *running, observe func(rpc string, took time.Duration, err error)) {
	last := time.Now()
	done := func(rpc string, err error) {
		now := time.Now()
		if status.Code(err) == codes.Unimplemented && rpc == "GetOptions" {
			err = nil
		}
		observe(rpc, now.Sub(last), err)
		last = now
	}
	_, err := r.Refresh(ctx, &pb.RefreshRequest{})
	done("Refresh", err)
	_, err = r.NodeGroups(ctx, &pb.NodeGroupsRequest{})
	done("NodeGroups", err)
	for _, node := range w.nodes {
		_, err = r.NodeGroupForNode(ctx, &pb.NodeGroupForNodeRequest{Node: node})
		done("ForNode", err)
	}
	for _, id := range w.groups {
		_, err = r.NodeGroupTargetSize(ctx, &pb.NodeGroupTargetSizeRequest{Id: id})
		done("TargetSize", err)
		_, err = r.NodeGroupNodes(ctx, &pb.NodeGroupNodesRequest{Id: id})
		done("Nodes", err)
		_, err = r.NodeGroupGetOptions(ctx, &pb.NodeGroupAutoscalingOptionsRequest{Id: id, Defaults: defaults})
		done("GetOptions", err)
		_, err = r.NodeGroupTemplateNodeInfo(ctx, &pb.NodeGroupTemplateNodeInfoRequest{Id: id})
		done("Template", err)
	}
}
