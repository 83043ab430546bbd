package server

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/utils/ptr"

	"github.com/warmscaler/warmscaler/internal/settings"
	pb "github.com/warmscaler/warmscaler/server/providerpb"
)

// NodeGroupGetOptions answers with no options unless the group overrides one.
// Any other answer, even an echo of the defaults, zeroes the options that the
// protocol lacks.
func (p *provider) NodeGroupGetOptions(_ context.Context, req *pb.NodeGroupAutoscalingOptionsRequest) (*pb.NodeGroupAutoscalingOptionsResponse, error) {
	_, group, err := p.nodeGroup(req.GetId())
	if err != nil {
		return nil, err
	}
	defaults := req.GetDefaults()
	// Releases that still send the old fields have no start-up grace to lose.
	p.keepsStartupGrace.Store(defaults.GetScaleDownUnneededTime() != nil)
	p.provisionTime.Store(int64(defaults.GetMaxNodeProvisionDuration().AsDuration()))

	switch overrides := group.Settings.Options; {
	case overrides == settings.Options{}:
		return &pb.NodeGroupAutoscalingOptionsResponse{}, nil
	case defaults == nil:
		return nil, status.Error(codes.InvalidArgument, "the request has no defaults to apply the group's options to")
	default:
		return &pb.NodeGroupAutoscalingOptionsResponse{NodeGroupAutoscalingOptions: override(defaults, overrides)}, nil
	}
}

// override writes every field in both forms. The answer replaces the defaults,
// and a missing duration crashes old releases and reads as zero in new ones.
func override(d *pb.NodeGroupAutoscalingOptions, o settings.Options) *pb.NodeGroupAutoscalingOptions {
	unneeded := ptr.Deref(o.ScaleDownUnneededTime, duration(d.GetScaleDownUnneededDuration(), d.GetScaleDownUnneededTime()))
	unready := ptr.Deref(o.ScaleDownUnreadyTime, duration(d.GetScaleDownUnreadyDuration(), d.GetScaleDownUnreadyTime()))
	provision := ptr.Deref(o.MaxNodeProvisionTime, duration(d.GetMaxNodeProvisionDuration(), d.GetMaxNodeProvisionTime()))
	return &pb.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold:    ptr.Deref(o.ScaleDownUtilizationThreshold, d.GetScaleDownUtilizationThreshold()),
		ScaleDownGpuUtilizationThreshold: ptr.Deref(o.ScaleDownGPUUtilizationThreshold, d.GetScaleDownGpuUtilizationThreshold()),
		IgnoreDaemonSetsUtilization:      ptr.Deref(o.IgnoreDaemonSetsUtilization, d.GetIgnoreDaemonSetsUtilization()),
		ZeroOrMaxNodeScaling:             d.GetZeroOrMaxNodeScaling(),

		ScaleDownUnneededTime:     &pb.MetaDuration{Nanoseconds: int64(unneeded)},
		ScaleDownUnreadyTime:      &pb.MetaDuration{Nanoseconds: int64(unready)},
		MaxNodeProvisionTime:      &pb.MetaDuration{Nanoseconds: int64(provision)},
		ScaleDownUnneededDuration: durationpb.New(unneeded),
		ScaleDownUnreadyDuration:  durationpb.New(unready),
		MaxNodeProvisionDuration:  durationpb.New(provision),
	}
}

func duration(current *durationpb.Duration, old *pb.MetaDuration) time.Duration {
	if current != nil {
		return current.AsDuration()
	}
	return time.Duration(old.GetNanoseconds())
}
