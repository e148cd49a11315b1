package text_test

import (
	"strings"
	"testing"

	"belay/api"
	"belay/internal/match"
	"belay/internal/text"
)

func replaceAll(file, pattern, replacement, flags string) (string, error) {
	regex := strings.Contains(flags, "E")
	compiled, err := match.Compile(pattern, match.Options{Literal: !regex, Word: strings.Contains(flags, "w"), Multiline: strings.Contains(flags, "U")})
	if err != nil {
		return "", err
	}
	r, err := text.NewReplacer(compiled, replacement, regex)
	if err != nil {
		return "", err
	}
	data, _, err := r.Replace([]byte(file))
	return string(data), err
}

func TestReplaceChangesEveryMatchAndNothingElse(t *testing.T) {
	for _, test := range []struct{ file, pattern, replacement, flags, expected string }{
		{"a.b axb", "a.b", "$1", "", "$1 axb"},
		{"über ü ü_ ü ü\u0301 ü", "ü", "u", "w", "über u ü_ u ü\u0301 u"},
		{"get getter regret", "get|getter", "<$0>", "Ew", "<get> <getter> regret"},
		{"f(a, b)", `\((\w), (?P<second>\w)\)`, "(${second}, $1) $$", "E", "f(b, a) $"},
		{"ab b", "(a)?b", "[$1]", "E", "[a] []"},
		{"a \r\n\r\nb\t\n", `\s+$`, "", "E", "a\r\n\r\nb\n"},
		{"a\r\n\r\nb\n", "^", "# ", "E", "# a\r\n# \r\n# b\n"},
		{"a=1\r\nb\n", "=(.*)", "=[$1]\nc", "E", "a=[1]\r\nc\r\nb\n"},
		{"a\r\nb\na\nb\n", "a\nb", "a\nc", "U", "a\r\nc\na\nc\n"},
		{"<\nx\n>", "(?s)<.*>", "<>", "EU", "<>"},
		{"a\r\nb\r\n", `\r\n`, "\n", "EU", "a\nb\n"},
		{"a\r\nb\r\n", "\r", "", "", "a\nb\n"},
		{"\xff\xfea\x00b\x00", "^a", "é", "E", "\xff\xfe\xe9\x00b\x00"},
		{"x=caf\xe9", "x=(.*)", "y=$1", "E", "y=caf\xe9"},
	} {
		if actual, err := replaceAll(test.file, test.pattern, test.replacement, test.flags); err != nil || actual != test.expected {
			t.Errorf("%+q: Replace returned %q, %v; expected the case's result", test, actual, err)
		}
	}
}

func TestReplaceRejectsInvalidReferences(t *testing.T) {
	for _, replacement := range []string{"$1_new", "$2", "${HOME}", "$01", "$&", `\1`, "$$$name"} {
		if _, err := replaceAll("a", "(a)", replacement, "E"); api.CodeOf(err) != api.InvalidArgument {
			t.Errorf("replacement %s: error = %v, expected InvalidArgument", replacement, err)
		}
	}
	if _, err := replaceAll("a \xe9", "a", "é", ""); api.CodeOf(err) != api.InvalidEncoding {
		t.Errorf("non-ASCII replacement in a non-UTF-8 file: error = %v, expected InvalidEncoding", err)
	}
}
