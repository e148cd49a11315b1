//go:build !unix

package environ

import "os/exec"

// startInNewSession is a no-op on systems without a login shell.
func startInNewSession(*exec.Cmd) {}
