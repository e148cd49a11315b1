package object

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// ApplyDelta applies delta to base, as specified by gitformat-pack(5).
func ApplyDelta(base, delta []byte) ([]byte, error) {
	errMalformed := errors.New("the delta is malformed or does not match its base")
	r := bytes.NewBuffer(delta)
	baseSize, baseErr := binary.ReadUvarint(r)
	size, sizeErr := binary.ReadUvarint(r)
	if baseErr != nil || sizeErr != nil || baseSize != uint64(len(base)) || size > maxObjectBytes {
		return nil, errMalformed
	}
	var out []byte
	for r.Len() > 0 {
		instruction := r.Next(1)[0]
		if instruction < 0x80 { // insert: the instruction is the byte count
			if instruction == 0 || r.Len() < int(instruction) {
				return nil, errMalformed
			}
			out = append(out, r.Next(int(instruction))...)
			continue
		}
		var operands [8]byte // copy: four bytes of offset and three of length; zero bytes are omitted
		for i := range 7 {
			if instruction&(1<<i) != 0 && copy(operands[i:], r.Next(1)) == 0 {
				return nil, errMalformed
			}
		}
		offset, length := uint64(binary.LittleEndian.Uint32(operands[:])), uint64(binary.LittleEndian.Uint32(operands[4:]))
		if length == 0 {
			length = 0x10000
		}
		if offset+length > baseSize || uint64(len(out))+length > size {
			return nil, errMalformed
		}
		out = append(out, base[offset:offset+length]...)
	}
	if uint64(len(out)) != size {
		return nil, errMalformed
	}
	return out, nil
}
