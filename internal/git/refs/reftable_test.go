package refs

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"strings"
	"testing"
)

// newSampleTable returns a table with every type of record, and the stack that it defines.
func newSampleTable(t testing.TB) ([]byte, *Stack) {
	id := strings.Repeat("ab", 20)
	expected := &Stack{
		Refs: map[string]Value{"HEAD": {Target: "refs/heads/main"}, "refs/heads/" + strings.Repeat("long", 5000): {ID: id}, "refs/tags/v1": {ID: id, Peeled: id}},
		Logs: map[string]string{"HEAD\x00\xff\xff\xff\xff\xff\xff\xff\xfe": strings.Repeat("\x01", 40) + "\x01n\x01e\x05\x00\x00\x01m"},
	}
	refs, logs := maps.Clone(expected.Refs), maps.Clone(expected.Logs)
	refs["refs/heads/deleted"], logs["deleted\x00\xff\xff\xff\xff\xff\xff\xff\xfe"] = Value{}, ""
	_, table, err := new(Stack).EncodeTable(refs, logs)
	if err != nil {
		t.Fatal(err)
	}
	return table, expected
}

func readSingleTable(table []byte) (*Stack, error) {
	return ReadStack([]byte("table\n"), func(string) []byte { return table }, true)
}

func TestEncodedTableIsReadBack(t *testing.T) {
	table, expected := newSampleTable(t)
	actual, err := readSingleTable(table)
	if err != nil || !maps.Equal(actual.Refs, expected.Refs) || !maps.Equal(actual.Logs, expected.Logs) {
		t.Errorf("ReadStack = %v, %v; expected %v", actual, err, expected)
	}
	if _, err := readSingleTable(table[:len(table)-1]); err == nil {
		t.Error("expected a truncated table to be rejected")
	}
}

// FuzzReadStack checks that the refs of any table that is accepted can be written and read again.
func FuzzReadStack(f *testing.F) {
	table, _ := newSampleTable(f)
	f.Add(table)
	f.Fuzz(func(t *testing.T, table []byte) {
		const footerSize = 24 + footerFieldsSize
		if end := len(table) - 4; end > footerSize {
			table = binary.BigEndian.AppendUint32(table[:end:end], crc32.ChecksumIEEE(table[len(table)-footerSize:end]))
		}
		first, err := readSingleTable(table)
		if err != nil {
			return
		}
		maps.DeleteFunc(first.Refs, func(_ string, value Value) bool { return value == Value{} })
		_, encoded, err := first.EncodeTable(first.Refs, first.Logs)
		if err != nil {
			return
		}
		second, err := readSingleTable(encoded)
		if err != nil || !maps.Equal(first.Refs, second.Refs) || !maps.Equal(first.Logs, second.Logs) {
			t.Errorf("readSingleTable of the encoded table = %v, %v; expected %v", second, err, first)
		}
	})
}
