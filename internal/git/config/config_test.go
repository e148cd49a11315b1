package config

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLoadExpandsIncludesAndSkipsMalformedLines(t *testing.T) {
	files := map[string]string{
		"main":                         "[a]\nk = 1\n!malformed\n[include]\npath = ~/other\n[a]\nk = 3\n",
		filepath.Join("home", "other"): "[A] K = 2\n[include]\npath = ~/other\n",
	}
	var actual []string
	for _, setting := range Load([]string{"main"}, "home", func(path string) []byte { return []byte(files[path]) }) {
		if setting.Is("a", "k") {
			actual = append(actual, setting.Value)
		}
	}
	if expected := []string{"1", "2", "3"}; !slices.Equal(actual, expected) {
		t.Errorf("values of a.k = %q, expected %q", actual, expected)
	}
	if _, ok := ParseStrict([]byte(files["main"])); ok {
		t.Error("ParseStrict accepted a malformed line")
	}
}

// FuzzConfigAgreesWithGit checks that ParseStrict and Git return the same settings for input that both accept.
func FuzzConfigAgreesWithGit(f *testing.F) {
	for _, seed := range []string{"[core]\n\tbare = false\n[alias]\n\tmine = !true\n", "[a \"b\\\"c\"]k\r\n[A.B]k=\" x\\n\"y ;z\n", "\uFEFF[a]k=1\\\n2#\\\nl=\n", "[a]\rk=1\r[b]l"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, ok := ParseStrict([]byte(text))
		if !ok {
			return
		}
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Stdin = strings.NewReader(text)
		output, err := git.Output()
		if err != nil {
			return // Git runs no command with an invalid config
		}
		var actual, expected []string
		for _, s := range settings {
			actual = append(actual, fmt.Sprint(s.Section, " ", s.Key, strings.Fields(s.Value)))
		}
		for row := range strings.SplitSeq(string(output), "\x00") {
			name, value, assigned := strings.Cut(row, "\n")
			if section, _, found := strings.Cut(name, "."); found {
				if !assigned {
					value = "true"
				}
				expected = append(expected, fmt.Sprint(section, " ", name[strings.LastIndexByte(name, '.')+1:], strings.Fields(value)))
			}
		}
		if fmt.Sprint(actual) != fmt.Sprint(expected) {
			t.Errorf("%q\nactual:   %q\nexpected: %q", text, actual, expected)
		}
	})
}
