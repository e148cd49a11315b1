package api_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"belay/api"
)

func FuzzPathRoundTrip(f *testing.F) {
	for _, path := range []string{"a.txt", "caf\xe9.txt", `"caf\xe9.txt"`, `"quoted"`, "line\nbreak", `C:\new`, "\x1b[2J"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		encoded := api.EncodePath(path)
		shown := api.ShowPath(encoded)
		if !utf8.ValidString(encoded) || strings.ContainsAny(shown, "\n\r\x1b") {
			t.Errorf("path %q is encoded as %q and shown as %q, expected valid UTF-8 shown without CR, LF or ESC", path, encoded, shown)
		}
		if api.DecodePath(encoded) != path || api.DecodePath(shown) != path {
			t.Errorf("DecodePath of the encoded and shown forms of %q = %q and %q, expected the original path", path, api.DecodePath(encoded), api.DecodePath(shown))
		}
	})
}
