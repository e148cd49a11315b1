// Package script_test tests run_code and stored results.
package script_test

import "belay/internal/belaytest"

type Args = belaytest.Args
