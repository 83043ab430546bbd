package server

import (
	"math"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
)

// message is protobuf bytes, written and read by field number so that a
// mistake in our own .proto files cannot cancel itself out.
type message []byte

func fields(parts ...message) message { return slices.Concat(parts...) }

func varint(n protowire.Number, v int64) message {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), uint64(v))
}

func double(n protowire.Number, v float64) message {
	return protowire.AppendFixed64(protowire.AppendTag(nil, n, protowire.Fixed64Type), math.Float64bits(v))
}

func nested(n protowire.Number, parts ...message) message {
	return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), fields(parts...))
}

func text(n protowire.Number, s string) message { return nested(n, message(s)) }

// all returns the payload of each occurrence of a field.
func (m message) all(want protowire.Number) []message {
	var found []message
	for len(m) > 0 {
		n, kind, tagLength := protowire.ConsumeTag(m)
		end := tagLength + protowire.ConsumeFieldValue(n, kind, m[tagLength:])
		payload := m[tagLength:end]
		if kind == protowire.BytesType {
			payload, _ = protowire.ConsumeBytes(payload)
		}
		if n == want {
			found = append(found, payload)
		}
		m = m[end:]
	}
	return found
}

func (m message) has(n protowire.Number) bool { return len(m.all(n)) > 0 }

func (m message) get(n protowire.Number) message {
	if found := m.all(n); len(found) > 0 {
		return found[len(found)-1]
	}
	return nil
}

func (m message) int(n protowire.Number) int64 {
	v, _ := protowire.ConsumeVarint(m.get(n))
	return int64(v)
}

func (m message) double(n protowire.Number) float64 {
	v, _ := protowire.ConsumeFixed64(m.get(n))
	return math.Float64frombits(v)
}

type rawCodec struct{}

func (rawCodec) Name() string                  { return "proto" }
func (rawCodec) Marshal(v any) ([]byte, error) { return *v.(*message), nil }

func (rawCodec) Unmarshal(data []byte, v any) error {
	*v.(*message) = slices.Clone(data)
	return nil
}

const (
	providerService = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"
	expanderService = "/grpcplugin.Expander/"
)

func tryCall(t testing.TB, conn *grpc.ClientConn, method string, parts ...message) (reply message, err error) {
	t.Helper()
	request := fields(parts...)
	err = conn.Invoke(t.Context(), method, &request, &reply, grpc.ForceCodec(rawCodec{}))
	return reply, err
}

func call(t testing.TB, conn *grpc.ClientConn, method string, parts ...message) message {
	t.Helper()
	reply, err := tryCall(t, conn, method, parts...)
	if err != nil {
		t.Fatalf("%s: %v", method, err)
	}
	return reply
}
