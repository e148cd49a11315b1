package pathutil

import "slices"

// SelectOutermost returns the paths that are within no other, sorted and without duplicates or empty strings.
func SelectOutermost(paths []string) (outermost []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if path != "" && !WithinAny(path, outermost) {
			outermost = append(outermost, path)
		}
	}
	return outermost
}

// WithinAny reports whether path is [Within] one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}
