package object

import (
	"encoding/binary"
	"testing"
)

func FuzzDelta(f *testing.F) {
	f.Add([]byte("abcdef"), []byte("\x06\x05\x91\x02\x03\x02xy"))
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		data, err := ApplyDelta(base, delta)
		if err != nil {
			return
		}
		_, n := binary.Uvarint(delta)
		if size, _ := binary.Uvarint(delta[n:]); uint64(len(data)) != size {
			t.Fatalf("ApplyDelta returned %d bytes, expected %d", len(data), size)
		}
	})
}
