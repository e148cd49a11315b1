// Package history_test tests history, replay, undo and crash recovery.
package history_test

import "belay/internal/belaytest"

type Args = belaytest.Args
