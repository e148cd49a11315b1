package directread

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestParseScanAcceptsOnlyReadingScripts(t *testing.T) {
	for script, isScan := range map[string]bool{
		`rg -n 'a|b' src | head -n 20`:              true,
		`cd src && grep -rn "x y" --include=*.go .`: true,
		`grep -r x . 2>/dev/null || true`:           true,
		`grep -Rn x .`:                              true,
		`git --no-pager diff --stat; git status`:    true,
		`tar cf - . | wc -c`:                        true,
		`rg -g '*.{ts,js}' x src/{a,b}`:             true,

		`cat grep.txt`:                false, // nothing walks a tree
		`grep -R x . 2>/dev/null`:     false,
		`grep -Rs x .`:                false,
		`rg --follow x |& head`:       false,
		`rg x >out`:                   false,
		`rg x &`:                      false,
		`rg "$X"`:                     false,
		`rg $(cat list)`:              false,
		`rg x <(cat list)`:            false,
		`rg x ~/notes`:                false,
		`rg x {1..99999999}`:          false,
		`X=1 rg x`:                    false,
		`./rg x`:                      false,
		`rg() { make; }; rg`:          false,
		`rg -l x | xargs rm`:          false,
		`find . -exec rm {} +`:        false,
		`git checkout .`:              false,
		`git -c core.pager=x status`:  false,
		`tar xf a.tar`:                false,
		`rg x <<EOF` + "\n$(id)\nEOF": false,
		`rg 'unterminated`:            false,
	} {
		if actual := ParseScan(script, t.TempDir()) != nil; actual != isScan {
			t.Errorf("ParseScan(%q) is a scan: %t, expected %t", script, actual, isScan)
		}
	}
}

func TestParseScanExpandsGlobsInEachDirectory(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "sub", "inner.go"), 0o700); err != nil {
		t.Fatal(err)
	}
	scan := ParseScan("cd sub && grep -r x *.go --file=list", dir)
	for _, expected := range []string{"sub", "inner.go", "list"} {
		if !slices.Contains(scan.operands, expected) {
			t.Errorf("operands = %q, expected them to contain %q", scan.operands, expected)
		}
	}
}
