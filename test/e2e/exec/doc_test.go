//go:build linux

// Package exec_test tests commands and jobs, with their sandbox, environment and network access.
package exec_test

import "belay/internal/belaytest"

type Args = belaytest.Args
