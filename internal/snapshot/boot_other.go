//go:build !linux

package snapshot

import "time"

// getBootTime returns the zero time. Only brokered commands need it, and this OS has no broker.
func getBootTime() time.Time { return time.Time{} }
