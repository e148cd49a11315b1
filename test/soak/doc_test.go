//go:build full && linux

// Package soak_test tests for resource leaks while processes are killed under load.
package soak_test

import "belay/internal/belaytest"

type Args = belaytest.Args
