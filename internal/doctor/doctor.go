// Package doctor diagnoses the configuration and the sandbox of this machine.
package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/job"
	"belay/internal/sandbox"
	"belay/internal/text"
)

// The values of Finding.Status.
const (
	StatusOK     = "ok"
	StatusNote   = "note"
	StatusFailed = "failed"
)

// A Finding is one line of a Report.
type Finding struct {
	Status string `json:"status"`
	Text   string `json:"text"`
}

// A Report is the result of Diagnose.
type Report struct {
	Backend  string    `json:"backend"`
	Level    string    `json:"level"`
	Findings []Finding `json:"findings"`
}

// Failed reports whether any check failed.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Status == StatusFailed })
}

// Add appends a finding with a formatted text.
func (r *Report) Add(status, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{status, text.EscapeInvalid(fmt.Sprintf(format, args...))})
}

// addResult appends the result of checking subject, and reports whether err is nil.
func (r *Report) addResult(subject string, err error) bool {
	if err != nil {
		r.Add(StatusFailed, "%s: %v", subject, err)
	} else {
		r.Add(StatusOK, "%s", subject)
	}
	return err == nil
}

// Diagnose checks the config file, policy file, state directory, shell and sandbox.
func Diagnose(dirs config.Dirs) *Report {
	r := &Report{Level: "none"}
	settings, err := config.Load(dirs.ConfigFile)
	if !r.addResult("settings in "+dirs.ConfigFile, err) {
		settings = config.Default()
	}
	policy := dirs.PolicyFile(settings)
	if err := auth.CheckPolicyFile(policy); settings.Policy != "" || !errors.Is(err, fs.ErrNotExist) {
		r.addResult("policy in "+policy, err)
	}
	r.addResult("state in "+dirs.State, checkStateDir(dirs.State))
	_, err = exec.LookPath(job.FindShell())
	r.addResult(filepath.Base(job.FindShell())+", which runs commands", err)

	diagnosis, err := sandbox.New(sandbox.Options{StateDir: dirs.State, Backend: settings.Sandbox.Backend}).Diagnose()
	if err != nil {
		r.addResult("sandbox", err)
	} else {
		r.Backend, r.Level = diagnosis.Backend, diagnosis.Level()
		r.Add(StatusOK, "sandbox: %s, %s", r.Backend, r.Level)
	}
	for _, check := range diagnosis.Checks {
		if check.Passed {
			r.Add(StatusOK, "  %s", check.Description)
		} else {
			r.Add(StatusFailed, "  not enforced: %s", check.Description)
		}
	}
	if len(diagnosis.Unenforced) > 0 {
		r.Add(StatusNote, "not enforced: %s. Commands run only once you have accepted that.", diagnosis.UnenforcedSummary())
	}
	for _, reason := range diagnosis.SkippedBackends {
		r.Add(StatusNote, "skipped %s", reason)
	}
	if diagnosis.Hint != "" {
		r.Add(StatusNote, "%s", diagnosis.Hint)
	}
	return r
}

func checkStateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		return fmt.Errorf("mode is %o, expected 700; run chmod 700 on the directory", info.Mode().Perm())
	}
	return err
}
