package sandbox

import (
	"os"

	"golang.org/x/sys/windows"

	"belay/api"
)

// Main is a no-op: the sandbox has no helper processes on Windows.
func Main() {}

// DropPrivileges irreversibly assigns this process to a Job Object that denies creating processes and access to the
// clipboard, the desktop and other processes' windows.
func DropPrivileges() error {
	job, err := createJobObject(windows.JOBOBJECT_BASIC_LIMIT_INFORMATION{
		LimitFlags: windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, ActiveProcessLimit: 1,
	})
	if err != nil {
		return err
	}
	defer windows.CloseHandle(job) // the job exists while it contains a process
	const allUILimits = 0xff       // JOB_OBJECT_UILIMIT_ALL
	if err := setJobLimits(job, windows.JobObjectBasicUIRestrictions, windows.JOBOBJECT_BASIC_UI_RESTRICTIONS{UIRestrictionsClass: allUILimits}); err != nil {
		return err
	}
	return os.NewSyscallError("AssignProcessToJobObject", windows.AssignProcessToJobObject(job, windows.CurrentProcess()))
}

func (s *Sandbox) probe() (*backend, error) {
	return nil, api.Errorf(api.SandboxUnavailable, "%s", UnsupportedReason).Next("Call run with host=true, which requests the owner's approval.")
}

// Diagnose reports that Windows has no sandbox.
func (s *Sandbox) Diagnose() (Diagnosis, error) {
	return Diagnosis{Confinement: Confinement{Backend: Host}, Hint: UnsupportedReason}, nil
}

func (s *Session) startConfined(*backend, Command) (*Process, error) {
	_, err := s.sandbox.probe()
	return nil, err
}
