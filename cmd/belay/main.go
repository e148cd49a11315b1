// Belay reads, searches, edits and runs commands for an AI agent. Every call is authorized and audited, and
// every change can be undone.
package main

import (
	"os"

	"belay/internal/cli"
	"belay/internal/sandbox"
	"belay/internal/script"
)

func main() {
	// belay re-executes itself to sandbox commands and scripts. These calls return in any other process.
	sandbox.Main()
	script.Main()
	os.Exit(cli.Main(os.Args[1:]))
}
