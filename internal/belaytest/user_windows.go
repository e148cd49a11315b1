package belaytest

import (
	"os"
	"os/exec"
)

const (
	nobodyID  = -1
	exeSuffix = ".exe"
)

// runAsNobody is never called, because Windows has no root user.
func runAsNobody(*exec.Cmd) {}

func getSystemEnviron(home string) []string {
	return []string{"USERPROFILE=" + home, "APPDATA=" + home, "LOCALAPPDATA=" + home, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
}
