package ignore

import "testing"

// FuzzRules checks an invariant of arbitrary patterns. The tests of package
// fstree compare the results of the rules with Git's.
func FuzzRules(f *testing.F) {
	f.Add("!/a/**/[[:alpha:]-]*\\ \nc/\n", "a/b/c")
	f.Fuzz(func(t *testing.T, text, path string) {
		rules := (&Rules{repository: &Repository{}}).Extend(&File{Text: text}, "")
		if p := rules.findPattern(path, false); p != nil && p.dirOnly {
			t.Errorf("a directory-only pattern matched the file %q", path)
		}
	})
}
