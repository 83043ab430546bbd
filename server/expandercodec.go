package server

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/warmscaler/warmscaler/server/expanderpb"
)

// podlessCodec skips over the pods and Nodes in an expander request. They are
// nearly all of it, and the stock codec would copy them twice.
type podlessCodec struct{ encoding.CodecV2 }

const (
	optionsField     protowire.Number = 1
	nodeGroupIDField protowire.Number = 1
)

func (c podlessCodec) Unmarshal(data mem.BufferSlice, v any) error {
	request, ok := v.(*pb.BestOptionsRequest)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	in := data.Reader()
	defer in.Close()
	slim, err := keepOnly(in, in.Remaining(), optionsField, func(size int) ([]byte, error) {
		return keepOnly(in, size, nodeGroupIDField, func(size int) ([]byte, error) {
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
