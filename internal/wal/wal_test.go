package wal

import (
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

var (
	plainFormat  = Format{Name: "test", Version: 1, Polynomial: crc32.IEEE}
	saltedFormat = Format{Name: "test", Version: 1, Polynomial: crc32.Castagnoli, Salted: true, Preallocated: true}
)

// The CRCs are the standard check values of "123456789" for the two polynomials.
const (
	plainFile  = "test 1\n" + "\x09\x00\x00\x00\x26\x39\xf4\xcb123456789"
	saltedFile = "test 1\n\x00\x00\x00\x00" + "\x09\x00\x00\x00\x83\x92\x06\xe3123456789"
	emptyFrame = "\x00\x00\x00\x00\x00\x00\x00\x00"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertPayloads(t *testing.T, contents Contents, expected ...string) {
	t.Helper()
	var actual []string
	for _, frame := range contents.Frames {
		actual = append(actual, string(frame.Payload()))
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("payloads = %q, expected %q", actual, expected)
	}
}

func TestParseStopsAtFirstInvalidFrame(t *testing.T) {
	for name, test := range map[string]struct {
		format   Format
		data     string
		hasTail  bool
		expected []string
	}{
		"empty frame":        {plainFormat, plainFile + emptyFrame, false, []string{"123456789", ""}},
		"preallocated zeros": {saltedFormat, saltedFile + emptyFrame, true, []string{"123456789"}},
		"torn frame":         {plainFormat, plainFile[:len(plainFile)-1], true, nil},
		"wrong checksum":     {plainFormat, plainFile[:len(plainFile)-1] + "0" + emptyFrame, true, nil},
		"wrong salt":         {saltedFormat, "test 1\n\x01" + saltedFile[8:], true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			contents, err := test.format.parse("log", []byte(test.data))
			assertNoError(t, err)
			assertPayloads(t, contents, test.expected...)
			if contents.HasTail != test.hasTail {
				t.Errorf("HasTail = %v, expected %v", contents.HasTail, test.hasTail)
			}
		})
	}
}

func TestAppendAfterReopen(t *testing.T) {
	for _, format := range []Format{plainFormat, saltedFormat} {
		path := filepath.Join(t.TempDir(), "log")
		log, err := format.Create(path, append(NewFrame(0), "first"...))
		assertNoError(t, err)
		assertNoError(t, log.Close())
		contents, err := format.Read(path)
		assertNoError(t, err)
		log, err = contents.Open()
		assertNoError(t, err)
		assertNoError(t, log.Append(append(NewFrame(0), "second"...)))
		assertNoError(t, errors.Join(log.Sync(), log.Close()))

		contents, err = format.Read(path)
		assertNoError(t, err)
		assertPayloads(t, contents, "first", "second")
		info, err := os.Stat(path)
		assertNoError(t, err)
		if preallocated := info.Size() > log.Size(); preallocated != format.Preallocated {
			t.Errorf("%+v: file size = %d, log size = %d; expected a larger file only if Preallocated is set", format, info.Size(), log.Size())
		}
	}
}

func TestHeaderErrorIdentifiesUnsupportedVersion(t *testing.T) {
	for data, expected := range map[string]bool{"test 2\n": true, "other 1\n": false, "": false} {
		_, err := plainFormat.parse("log", []byte(data))
		if headerErr, ok := errors.AsType[*HeaderError](err); !ok || headerErr.IsUnsupportedVersion() != expected {
			t.Errorf("parse(%q) = %v, expected a HeaderError with IsUnsupportedVersion() = %v", data, err, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(plainFile))
	f.Add([]byte(saltedFile))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range []Format{plainFormat, saltedFormat} {
			contents, err := format.parse("log", data)
			if err != nil || len(contents.Frames) == 0 {
				continue
			}
			torn, err := format.parse("log", data[:contents.log.sizeBytes-1])
			assertNoError(t, err)
			if len(torn.Frames) != len(contents.Frames)-1 {
				t.Errorf("%d of %d frames remain after the last one is torn, expected all but the last", len(torn.Frames), len(contents.Frames))
			}
		}
	})
}
