package sandbox

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A processGroup is a Job Object that contains the command and all its descendants. No process can leave it, and
// Windows terminates them all when the handle closes, including when the daemon crashes.
type processGroup windows.Handle

// startProcessGroup starts program suspended, so that it cannot create a child before it is assigned to the job.
func startProcessGroup(program string, c *Command, files []*os.File) (*os.Process, processGroup, error) {
	job, err := createJobObject(windows.JOBOBJECT_BASIC_LIMIT_INFORMATION{LimitFlags: windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE})
	if err != nil {
		return nil, 0, err
	}
	// The daemon has no console, so without CREATE_NO_WINDOW each program would open a console window.
	attributes := &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	process, err := os.StartProcess(program, c.Argv, &os.ProcAttr{Dir: c.Dir, Env: c.Env, Files: files, Sys: attributes})
	if err != nil {
		return nil, 0, errors.Join(err, windows.CloseHandle(job))
	}
	var assignErr error
	err = process.WithHandle(func(process uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	if err = errors.Join(err, assignErr); err == nil {
		err = resumeProcess(uint32(process.Pid))
	}
	if err != nil {
		return nil, 0, errors.Join(err, process.Kill(), process.Release(), windows.CloseHandle(job))
	}
	return process, processGroup(job), nil
}

func createJobObject(limits windows.JOBOBJECT_BASIC_LIMIT_INFORMATION) (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, os.NewSyscallError("CreateJobObject", err)
	}
	if err := setJobLimits(job, windows.JobObjectExtendedLimitInformation, windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{BasicLimitInformation: limits}); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

func setJobLimits[T any](job windows.Handle, class uint32, limits T) error {
	address, unpin := pinAddress(&limits)
	defer unpin()
	_, err := windows.SetInformationJobObject(job, class, address, uint32(unsafe.Sizeof(limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

// pinAddress returns the address of value, valid until unpin is called, for system calls that take a uintptr.
func pinAddress[T any](value *T) (address uintptr, unpin func()) {
	pinner := new(runtime.Pinner)
	pinner.Pin(value)
	return uintptr(unsafe.Pointer(value)), pinner.Unpin
}

// resumeProcess resumes the main thread of pid. It enumerates threads because os.StartProcess closes the thread handle.
func resumeProcess(pid uint32) error {
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return os.NewSyscallError("CreateToolhelp32Snapshot", err)
	}
	defer windows.CloseHandle(threads)
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil; err = windows.Thread32Next(threads, &entry) {
		if entry.OwnerProcessID != pid {
			continue
		}
		thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
		if err != nil {
			return os.NewSyscallError("OpenThread", err)
		}
		_, err = windows.ResumeThread(thread)
		return errors.Join(os.NewSyscallError("ResumeThread", err), windows.CloseHandle(thread))
	}
	return os.NewSyscallError("Thread32Next", err)
}

// signal terminates the job with exit code 128+sig, since Windows has no signals.
func (g processGroup) signal(sig syscall.Signal) {
	_ = windows.TerminateJobObject(windows.Handle(g), 128+uint32(sig)) // the handle has all access rights
}

// wait polls until the job is empty. Windows does not guarantee delivery of the completion port message.
func (g processGroup) wait() {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_, _   uint32
		active uint32
		_      uint32
	}
	address, unpin := pinAddress(&accounting)
	defer unpin()
	for windows.QueryInformationJobObject(windows.Handle(g), windows.JobObjectBasicAccountingInformation, address, uint32(unsafe.Sizeof(accounting)), nil) == nil && accounting.active > 0 {
		time.Sleep(groupPollInterval)
	}
}

func (g processGroup) close() { _ = windows.CloseHandle(windows.Handle(g)) }
