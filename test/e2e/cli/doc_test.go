// Package cli_test tests the CLI, setup, the console, and the parity of all interfaces.
package cli_test

import "belay/internal/belaytest"

type Args = belaytest.Args
