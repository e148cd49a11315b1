package snapshot

import (
	"time"

	"golang.org/x/sys/unix"
)

// getBootTime returns when the system started, or the current time if that is unknown.
func getBootTime() time.Time {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	return time.Now().Add(-time.Duration(uptime.Nano()))
}
