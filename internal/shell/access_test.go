package shell

import (
	"path"
	"slices"
	"testing"
)

func listTestAccesses(script string) []Access {
	return ListAccesses(script, "/src/app", "/home/me", func(dir string) bool { return dir == "/src/lib" })
}

func TestListAccesses(t *testing.T) {
	for script, expected := range map[string][]Access{
		`echo a > ../x && cat <"$HOME"/y >>~/z`:                {{Write, "/src/x"}, {Read, "/home/me/y"}, {Write, "/home/me/z"}},
		`(cd ../lib; mkdir -p a); touch 'b c'`:                 {{Create, "/src/lib/a"}, {Write, "/src/app/b c"}},
		`cp -r /data/a ../lib; sed -i s/a/b/ /b`:               {{Write, "/src/lib/a"}, {Read, "/data/a"}, {Write, "/b"}},
		`curl -s https://example.com/a -o /a; npm ci`:          {{Connect, "https://example.com/a"}, {Write, "/a"}, {Install, ""}},
		`git -C ../lib commit -m a; git push ../lib`:           {{Write, "/src/lib/.git/index"}, {Write, "/src/lib/HEAD"}},
		`touch $OUT/a "~/"$(date) ${HOME:1}/b /{a,b}`:          nil,
		`cd "$OUT" && touch a`:                                 nil,
		`touch /a || true # ; touch /b`:                        nil,
		`echo https://example.com '> /a' 2>&1; npm run`:        nil,
		"cat <<'E' >/a\ntouch /b\nE\nif A=1 rm /c; then :; fi": {{Write, "/a"}, {Write, "/c"}},
	} {
		if actual := listTestAccesses(script); !slices.Equal(actual, expected) {
			t.Errorf("ListAccesses(%q) = %v, expected %v", script, actual, expected)
		}
	}
}

func FuzzListAccesses(f *testing.F) {
	f.Add(`cd ~ && cp a "$HOME"/b >c; git -C d clone e; cp; git; sed; curl -o`)
	f.Fuzz(func(t *testing.T, script string) {
		for _, access := range listTestAccesses(script) {
			if access.Kind < Connect && (!path.IsAbs(access.Name) || path.Clean(access.Name) != access.Name) {
				t.Errorf("ListAccesses(%q) returned the path %q, which is not absolute and clean", script, access.Name)
			}
		}
	})
}
