//go:build e2e

package bench

import (
	"context"
	"log"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/warmscaler/warmscaler/server/providerpb"
)

// floorArgument makes the test binary the floor: a stock gRPC server, in a
// process of its own, that answers with empty messages.
const floorArgument = "serve-floor"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == floorArgument {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		s := grpc.NewServer()
		pb.RegisterCloudProviderServer(s, floor{})
		log.Fatal(s.Serve(listener))
	}
	m.Run()
}

type floor struct {
	pb.UnimplementedCloudProviderServer
}

func (floor) Refresh(context.Context, *pb.RefreshRequest) (*pb.RefreshResponse, error) {
	return &pb.RefreshResponse{}, nil
}

func (floor) NodeGroups(context.Context, *pb.NodeGroupsRequest) (*pb.NodeGroupsResponse, error) {
	return &pb.NodeGroupsResponse{}, nil
}

func (floor) NodeGroupForNode(context.Context, *pb.NodeGroupForNodeRequest) (*pb.NodeGroupForNodeResponse, error) {
	return &pb.NodeGroupForNodeResponse{}, nil
}

func (floor) NodeGroupTargetSize(context.Context, *pb.NodeGroupTargetSizeRequest) (*pb.NodeGroupTargetSizeResponse, error) {
	return &pb.NodeGroupTargetSizeResponse{}, nil
}

func (floor) NodeGroupNodes(context.Context, *pb.NodeGroupNodesRequest) (*pb.NodeGroupNodesResponse, error) {
	return &pb.NodeGroupNodesResponse{}, nil
}

func (floor) NodeGroupTemplateNodeInfo(context.Context, *pb.NodeGroupTemplateNodeInfoRequest) (*pb.NodeGroupTemplateNodeInfoResponse, error) {
	return &pb.NodeGroupTemplateNodeInfoResponse{}, nil
}

func (floor) NodeGroupGetOptions(context.Context, *pb.NodeGroupAutoscalingOptionsRequest) (*pb.NodeGroupAutoscalingOptionsResponse, error) {
	return &pb.NodeGroupAutoscalingOptionsResponse{}, nil
}
