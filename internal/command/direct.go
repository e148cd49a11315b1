package command

import (
	"cmp"
	"context"

	"belay/internal/directread"
	"belay/internal/environ"
	"belay/internal/job"
	"belay/internal/sandbox"
)

// runProcess runs the command to its end. It tries a scan with direct reads first, and repeats it under the broker if
// that fails before any output was passed on.
func (cmd *Command) runProcess(ctx context.Context, j *job.Job, session *sandbox.Session) (job.ExitStatus, error) {
	spec, usesDirenv := withDirenv(cmd.Spec)
	if usesDirenv {
		return cmd.spawnAndFinish(ctx, j, session, spec)
	}
	if attempt := cmd.beginDirectReads(); attempt != nil {
		defer attempt.Close()
		direct := spec
		direct.DirectReads, direct.Recorder = &attempt.Rules, attempt
		direct.Hold = j.NewHold(func(stream job.Stream, data []byte) error { return attempt.Validate(int(stream), data) })
		cmd.directReads.Store(attempt)
		status, spawnErr := cmd.spawnAndFinish(ctx, j, session, direct)
		isReleased, err := direct.Hold.Release()
		if spawnErr == nil && err == nil {
			return status, nil
		}
		if spawnErr == nil && (isReleased || status.Stopped != nil) {
			attempt.Abandon()
			status.Stopped, status.Code = cmp.Or(status.Stopped, err), max(status.Code, exitIncomplete)
			return status, nil
		}
		cmd.directReads.Store(nil)
	}
	return cmd.spawnAndFinish(ctx, j, session, spec)
}

func (cmd *Command) spawnAndFinish(ctx context.Context, j *job.Job, session *sandbox.Session, spec job.Command) (job.ExitStatus, error) {
	cmd.spawnMu.Lock()
	process, err := j.Spawn(session, spec)
	cmd.spawnMu.Unlock()
	if err != nil {
		return job.ExitStatus{}, err
	}
	return process.Finish(ctx), nil
}

// beginDirectReads returns nil unless the command is a scan that can be repeated: it takes no later input, and
// neither functions nor the caller's variables can change what its words mean.
func (cmd *Command) beginDirectReads() *directread.Attempt {
	spec := &cmd.Spec
	if !cmd.confinement.HasDirectReads || spec.Background || spec.OpenStdin || spec.Pty != nil || spec.Prelude != "" || len(cmd.request.GetEnv()) > 0 {
		return nil
	}
	scan := directread.ParseScan(cmd.formatCommandLine(), spec.Dir)
	if scan == nil {
		return nil
	}
	request := directread.Request{Scan: scan, Policy: spec.Policy, Vars: environ.Parse(spec.Env), Recorder: spec.Recorder, IsMerged: spec.MergeStderr}
	for _, config := range cmd.configs {
		if !config.IsGit {
			continue
		}
		// Without a mount namespace, only the broker can substitute a file.
		if cmd.confinement.Backend != sandbox.Namespaces && config.HasSecrets() {
			return nil
		}
		request.ConfigFiles = append(request.ConfigFiles, config.Path)
	}
	inventory := cmd.ensureInventory()
	if inventory == nil {
		return nil
	}
	return inventory.Begin(request)
}

// ensureInventory returns nil if the workspace was closed.
func (cmd *Command) ensureInventory() *directread.Inventory {
	cache := cmd.runner.getEnvCache(cmd.call.Workspace)
	cache.inventoryOnce.Do(func() {
		if trees, err := cmd.call.Workspace.ListTrees(); err == nil {
			cache.inventory = directread.NewInventory(trees)
		}
	})
	return cache.inventory
}
