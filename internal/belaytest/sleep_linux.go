package belaytest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A SleepCommand is a long sleep with a unique argument, which identifies its processes in /proc.
type SleepCommand string

// NewSleepCommand returns a SleepCommand with a random duration of about ten minutes.
func NewSleepCommand() SleepCommand { return SleepCommand(fmt.Sprintf("sleep 600.%d", rand.Uint64())) }

// CountProcesses returns the number of processes whose command line is s.
func (s SleepCommand) CountProcesses() (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == strings.ReplaceAll(string(s), " ", "\x00")+"\x00" {
			n++
		}
	}
	return n
}
