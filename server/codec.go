package server

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/server/expanderpb"
	"github.com/warmscaler/warmscaler/server/providerpb"
)

// skimmingCodec decodes only the ids in the two requests whose bulk nobody reads:
// an expander request's pods, which can be tens of megabytes, and the labels and
// annotations of the Nodes that Cluster Autoscaler asks about in every loop.
type skimmingCodec struct{ encoding.CodecV2 }

// Both requests hold their options or their Node, and those their id, in field 1.
const subjectField, idField protowire.Number = 1, 1

func (c skimmingCodec) Unmarshal(data mem.BufferSlice, v any) error {
	switch request := v.(type) {
	case *expanderpb.BestOptionsRequest:
		return skim(data, request)
	case *providerpb.NodeGroupForNodeRequest:
		if !mentions(data, cluster.PoolLabel) {
			return skim(data, request)
		}
	}
	return c.CodecV2.Unmarshal(data, v)
}

func mentions(data mem.BufferSlice, text string) bool {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	return bytes.Contains(whole.ReadOnlyData(), []byte(text))
}

func skim(data mem.BufferSlice, request proto.Message) error {
	in := data.Reader()
	defer in.Close()
	slim, err := keepOnly(in, in.Remaining(), subjectField, func(size int) ([]byte, error) {
		return keepOnly(in, size, idField, func(size int) ([]byte, error) {
			id := make([]byte, size)
			_, err := io.ReadFull(in, id)
			return id, err
		})
	})
	if err != nil {
		return err
	}
	return proto.Unmarshal(slim, request)
}

var errMalformed = errors.New("malformed protobuf")

// keepOnly reads a message of that size, and returns it with its numbers and
// just one of its length-delimited fields, whose content comes from read.
func keepOnly(in *mem.Reader, size int, field protowire.Number, read func(size int) ([]byte, error)) (kept []byte, err error) {
	for end := in.Remaining() - size; in.Remaining() > end && err == nil; {
		tag, tagErr := binary.ReadUvarint(in)
		number, kind := protowire.DecodeTag(tag)
		var value uint64
		switch kind {
		case protowire.Fixed32Type:
			value = 4
		case protowire.Fixed64Type:
			value = 8
		default:
			value, err = binary.ReadUvarint(in)
		}

		switch left := in.Remaining() - end; {
		case tagErr != nil || err != nil || left < 0 || (kind != protowire.VarintType && value > uint64(left)):
			return nil, errMalformed
		case kind == protowire.VarintType:
			kept = protowire.AppendVarint(protowire.AppendVarint(kept, tag), value)
		case kind == protowire.BytesType && number == field:
			var content []byte
			content, err = read(int(value))
			kept = protowire.AppendBytes(protowire.AppendVarint(kept, tag), content)
		default:
			_, err = in.Discard(int(value))
		}
	}
	return kept, err
}
