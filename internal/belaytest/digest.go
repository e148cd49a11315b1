package belaytest

import "belay/internal/disk/disktest"

// Digest describes each entry of the tree at name without using belay. Keys are path suffixes: ""
// for the root and "/a/b" for a descendant.
func (e *Env) Digest(name string) map[string]string {
	e.t.Helper()
	root, err := disktest.DescribeTree(e.Path(name))
	e.Must(err)
	digest := map[string]string{"": root}
	for path, description := range disktest.DigestTree(e.t, e.Path(name)) {
		digest["/"+path] = description
	}
	return digest
}
