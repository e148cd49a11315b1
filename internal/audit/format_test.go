package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"belay/api"
	"belay/internal/disk"
)

// encodePlainFrame is data as any other writer would compress it.
func encodePlainFrame(data string) string {
	return string(must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))).EncodeAll([]byte(data), nil))
}

func encodeUint32(numbers ...int) string {
	var b []byte
	for _, n := range numbers {
		b = littleEndian.AppendUint32(b, uint32(n))
	}
	return string(b)
}

func TestDecodeFollowsTheLayouts(t *testing.T) {
	frame := encodePlainFrame("b\"}\n")
	for stored, expected := range map[string]string{
		"LENSZLG2": "",
		"LENSZLG2" + encodeUint32(6, 6, 0) + `{"a":"` + encodeUint32(len(frame), 4, 1) + frame: "{\"a\":\"b\"}\n",
		"LENSOBJ2" + encodeUint32(0, 0):              "",
		"LENSOBJ2" + encodeUint32(0, 2) + "\x00\x00": "\x00\x00",
		"LENSOBJ2" + encodeUint32(1, 4) + frame:      "b\"}\n",
	} {
		if actual, err := Decode([]byte(stored)); err != nil || string(actual) != expected {
			t.Errorf("Decode(%q) = %q, %v; expected %q", stored, actual, err, expected)
		}
	}
	bomb := encodePlainFrame(strings.Repeat("x", 1<<20))
	for stored, expected := range map[string]string{
		"LENSZLG1":                                                   "LENSZLG1",
		"LENSZLG2" + encodeUint32(2, 2, 0) + "x":                     "incomplete",
		"LENSZLG2" + encodeUint32(1, 1, 2) + "x":                     "encoding 2",
		"LENSZLG2" + encodeUint32(1, maxBlockBytes+1, 1) + "x":       "lengths",
		"LENSZLG2" + encodeUint32(len(frame), 5, 1) + frame:          "header specifies 5",
		"LENSOBJ2" + encodeUint32(0, 2) + "x":                        "header specifies 2",
		"LENSOBJ2" + encodeUint32(1, MaxObjectBytes+1) + frame:       "limit",
		"LENSOBJ2" + encodeUint32(1, 16) + bomb:                      "exceed",
		"LENSOBJ2" + encodeUint32(1, 4) + frame[:len(frame)-1] + "?": "CRC",
	} {
		if _, err := Decode([]byte(stored)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Decode(%q) error = %v, expected it to contain %q", stored, err, expected)
		}
	}
}

func storeEvidence(t *testing.T, log *Log, data []byte) string {
	record := &api.AuditRecord{Client: "ci", EvidenceId: NewEvidenceID()}
	SetResponseDigest(record, data)
	assertNoError(t, log.StoreEvidence(record, data))
	return record.GetEvidenceId()
}

func TestEvidenceRoundTripsInBothEncodingsOnlyForItsClient(t *testing.T) {
	log := openLog(t, newStateDir(t))
	for _, data := range [][]byte{{}, bytes.Repeat([]byte("\x00\xff reply "), 1000)} {
		id := storeEvidence(t, log, data)
		path := filepath.Join(log.evidenceDir, id+payloadSuffix)
		for _, encoding := range []int{encodingRaw, encodingZstd} {
			if stored := must(os.ReadFile(path)); !bytes.HasPrefix(stored, []byte("LENSOBJ2"+encodeUint32(encoding, len(data)))) {
				t.Errorf("encoding %d: stored object = %q, expected a LENSOBJ2 header with the encoding and length", encoding, stored)
			}
			if actual := must(log.ReadEvidence(id, "ci")); !bytes.Equal(actual.GetData(), data) || actual.GetReceipt().GetEvidenceId() != id {
				t.Errorf("Evidence = %v, expected the stored data and its evidence ID", actual)
			}
			log.compressor.lastProcessedNames = map[string]string{}
			compressAll(log)
		}
		for _, query := range [][2]string{{id, "other"}, {NewEvidenceID(), ""}, {"../audit/" + id[9:], ""}} {
			if _, err := log.ReadEvidence(query[0], query[1]); api.CodeOf(err) != api.NotFound {
				t.Errorf("Evidence(%q) error = %v, expected NotFound", query, err)
			}
		}
		assertNoError(t, os.WriteFile(path, []byte("LENSOBJ2"+encodeUint32(0, 1)+"x"), 0o600))
		if _, err := log.ReadEvidence(id, ""); api.CodeOf(err) != api.CorruptState {
			t.Errorf("Evidence error for a swapped payload = %v, expected CorruptState", err)
		}
	}
}

func TestPayloadIsSyncedBeforeItsReceiptExists(t *testing.T) {
	log := openLog(t, newStateDir(t))
	var steps []string
	defer disk.Intercept(log.evidenceDir+string(filepath.Separator), func(op disk.Op, path string) error {
		if _, suffix, _ := strings.Cut(filepath.Base(path), "."); op != disk.OpWrite {
			steps = append(steps, string(op)+" "+suffix)
		}
		return nil
	})()
	storeEvidence(t, log, []byte("x"))
	if actual, expected := strings.Join(steps, ", "), "create blob, sync blob, create receipt.blob, sync receipt.blob"; actual != expected {
		t.Errorf("disk operations = %s; expected %s", actual, expected)
	}
}

func FuzzDecode(f *testing.F) {
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	f.Add([]byte("LENSZLG2" + encodeUint32(3, 3, 0) + "{}\n"))
	f.Add(compressSegment(encoder, []byte("{}\n{}\n")))
	f.Add([]byte("LENSOBJ2" + encodeUint32(0, 1) + "x"))
	f.Add(append(encodeObjectHeader(3, encodingZstd), compressBytes(encoder, []byte("abc"))...))
	f.Fuzz(func(t *testing.T, stored []byte) {
		data, err := Decode(stored)
		if err != nil {
			return
		}
		if decoded, err := Decode(compressSegment(encoder, data)); err != nil || !bytes.Equal(decoded, data) {
			t.Errorf("Decode(compressSegment(%q)) = %q, %v; expected the input", data, decoded, err)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add("ls", []byte("{}\n"))
	f.Add(`,"hash":"`+"\xff\u2028", []byte(hashField+computeHexHash(nil)+lineEnd))
	f.Fuzz(func(t *testing.T, command string, other []byte) {
		_, _ = parseRecord(other)
		var line bytes.Buffer
		written := must(appendChained(&line, &api.AuditRecord{CallId: Text(command)}, chainHead{}))
		record, err := parseRecord(line.Bytes())
		if err != nil || getHead(record) != written || record.GetCallId() != Text(command) || bytes.Count(line.Bytes(), []byte("\n")) != 1 {
			t.Errorf("parseRecord(%q) = %v, %v; expected one line with the written head and call ID", line.Bytes(), record, err)
		}
	})
}
