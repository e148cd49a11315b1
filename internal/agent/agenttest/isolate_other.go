//go:build !linux

package agenttest

import "errors"

// IsIsolated returns false.
func IsIsolated() bool { return false }

// RunIsolated fails, because it needs Linux namespaces.
func RunIsolated(...string) error {
	return errors.New("agent clients are run only in Linux namespaces")
}
