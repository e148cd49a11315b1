// Package policy_test tests path rules, tiers, approvals, turns and client permissions.
package policy_test

import "belay/internal/belaytest"

type Args = belaytest.Args
