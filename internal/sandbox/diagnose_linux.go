package sandbox

import (
	"os"
	"strings"
)

// Diagnose tests each guarantee of the sandbox with a confined command.
func (s *Sandbox) Diagnose() (Diagnosis, error) {
	b, err := s.getBackend()
	if err != nil {
		return Diagnosis{Hint: getNamespaceHint()}, err
	}
	diagnosis := Diagnosis{Confinement: b.Confinement, SkippedBackends: b.skippedBackends}
	if len(b.skippedBackends) > 0 || !b.features.Namespaces && s.options.Backend != Landlock {
		diagnosis.Hint = getNamespaceHint()
	}
	diagnosis.Checks, err = s.runChecks(b)
	return diagnosis, err
}

// getNamespaceHint suggests how to enable the namespaces backend, based on the kernel's sysctl values.
func getNamespaceHint() string {
	readSysctl := func(name string) string {
		value, _ := os.ReadFile("/proc/sys/" + name) // most kernels lack some of these files
		return strings.TrimSpace(string(value))
	}
	switch {
	case readSysctl("kernel/yama/ptrace_scope") >= "2":
		return "Yama prevents belay from reading the system call arguments of commands. Run: sudo sysctl kernel.yama.ptrace_scope=1"
	case readSysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return appArmorHint
	case readSysctl("kernel/unprivileged_userns_clone") == "0":
		return "User namespaces are disabled. Run: sudo sysctl kernel.unprivileged_userns_clone=1"
	case readSysctl("user/max_user_namespaces") == "0":
		return "User namespaces are disabled. Run: sudo sysctl user.max_user_namespaces=15000"
	}
	return "Full confinement needs Linux 5.14 or later, with user namespaces or Landlock, and no seccomp listener inherited by belay. Containers usually deny user namespaces."
}

// readProcessEnv reads the environment of the process pid.
func readProcessEnv(pid string) error {
	_, err := os.ReadFile("/proc/" + pid + "/environ")
	return err
}
