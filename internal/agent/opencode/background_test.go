package opencode

import (
	"slices"
	"strings"
	"testing"
)

func TestMayStartBackground(t *testing.T) {
	for command, expected := range map[string]bool{"a &": true, "a 2>&1 & b": true, "a && b": false, "a 2>&1 |& b &>c": false} {
		if actual := mayStartBackground(command); actual != expected {
			t.Errorf("mayStartBackground(%q) returned %v, expected %v", command, actual, expected)
		}
	}
}

func TestMarkerFilterAcceptsAnyChunkSize(t *testing.T) {
	const input = "output of the commandMARKER007 and later"
	for chunkSize := 1; chunkSize <= len(input); chunkSize++ {
		var output strings.Builder
		filter := &markerFilter{marker: []byte("MARKER"), output: &output}
		for chunk := range slices.Chunk([]byte(input), chunkSize) {
			filter.write(chunk)
		}
		filter.flush()
		if filter.exitCode == nil || *filter.exitCode != 7 || output.String() != "output of the command and later" {
			t.Errorf("with chunks of %d bytes: output = %q, exit code = %v; expected no marker and 7", chunkSize, output.String(), filter.exitCode)
		}
	}
}
