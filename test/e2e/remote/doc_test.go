// Package remote_test tests the daemon, its listeners, pairing, the audit log and remote clients.
package remote_test

import "belay/internal/belaytest"

type Args = belaytest.Args
