package belaytest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// GenerateScript returns up to six bash commands that modify files. They use few distinct names, so
// paths often collide; failures are ignored.
func GenerateScript(random *rand.Rand) string {
	path := func() string {
		names := []string{"a", "b", "out", "$'caf\\xe9 x'"}
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	templates := []string{
		"echo N >P", "echo N >>P", "mkdir -p P && echo N >P/a", "mkdir -p P", "rm -rf P", "rm -rf P; echo N >P",
		"rm -rf P; mkdir P", "mv -T P Q", "cp -a P Q", "ln -sfn a P", "ln -s missing P", "ln P Q", ": >P",
		"chmod 700 P", "chmod 755 P", "touch P", "sed -i s/N/x/ P", "tar c P | tar x -C Q", "echo out >.gitignore", "rm .gitignore",
		"test -f P && cp -p P $W && tr 0-9 1-90 <$W >P && touch -r $W P; rm -f $W", // preserves size and mtime
		"mv -T a b && ln -s b a", "cp -aT a out && rm -r a && ln -s out a", // the old paths still resolve
		"mv -T P $W && mv -T Q P; mv -T $W Q; rm -rf $W",
	}
	var script strings.Builder
	for range 1 + random.IntN(6) {
		line := strings.NewReplacer("P", path(), "Q", path(), "$W", `"${TMPDIR:-..}/aside"`, "N", fmt.Sprint(random.IntN(4))).Replace(templates[random.IntN(len(templates))])
		fmt.Fprintf(&script, "{ %s; } || true\n", line)
	}
	return script.String()
}
