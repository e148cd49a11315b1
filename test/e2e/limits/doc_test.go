//go:build linux

// Package limits_test tests the limits in docs/limits.md.
package limits_test

import "belay/internal/belaytest"

type Args = belaytest.Args
