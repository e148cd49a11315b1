package batch

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/state"
)

const intentVersion = 1

// An intent describes the effects of one round of a batch. It is on disk from before
// the first effect until history has the outcome and all temporary files are removed.
type intent struct {
	Version int    `json:"version"`
	Batch   string `json:"batch"`
	Client  string `json:"client"`
	Call    string `json:"call"`
	// Steps is the call's step count before the round, which shows whether the round's
	// step is recorded.
	Steps int          `json:"steps"`
	Tasks []intentTask `json:"tasks"`
}

type intentTask struct {
	Index   int    `json:"index"`
	Staged  Path   `json:"staged,omitempty"`
	Parents []Path `json:"parents,omitempty"`
	// Effects has its paths in the form of api.EncodePath.
	Effects history.Step `json:"effects"`
	// Begun is not stored: recovery infers it from the disk.
	Begun bool `json:"-"`
}

func (b *Batch) newIntent(tasks []*task) *intent {
	call := b.options.Call
	in := &intent{Version: intentVersion, Batch: b.ID, Client: b.Client, Call: call.Header().ID, Steps: len(call.Steps())}
	for _, t := range tasks {
		planned := intentTask{Index: t.index, Effects: t.buildStep(b.options.Umask).MapPaths(api.EncodePath)}
		if t.copiesSource() {
			t.staged = filepath.Join(filepath.Dir(string(t.To)), disk.FormatTemporaryName(b.key()+"-"+strconv.Itoa(t.index)))
			planned.Staged = Path(t.staged)
		}
		for _, dir := range t.parents {
			planned.Parents = append(planned.Parents, Path(dir))
		}
		in.Tasks = append(in.Tasks, planned)
	}
	return in
}

func (e *Engine) intentDir() string { return filepath.Join(e.dir, "running") }

func (e *Engine) getIntentPath(in *intent) string {
	return filepath.Join(e.intentDir(), formatManifestKey(in.Client, in.Batch))
}

func (e *Engine) writeIntent(in *intent) error {
	if err := e.history.Store().Sync(); err != nil {
		return err
	}
	return state.WriteJSON(e.getIntentPath(in), in)
}

// finishRound ends a completed or interrupted round: it removes unused staged copies,
// and records the changes in call. call is nil if they are already recorded.
func (e *Engine) finishRound(in *intent, m *Manifest, call *history.Call) (history.Step, error) {
	var steps []history.Step
	var cleanupErr error
	var cleanedDirs []string
	for _, t := range slices.Backward(in.Tasks) {
		effects := t.Effects.MapPaths(api.DecodePath)
		switch {
		case m.Items[t.Index].State == Completed:
			steps = append(steps, effects)
		case t.Begun:
			steps = append(steps, filterApplied(effects))
		default:
			if err := t.cleanUp(); cleanupErr == nil {
				cleanupErr = err
			}
			if to := m.Items[t.Index].To; to != "" {
				cleanedDirs = append(cleanedDirs, findExistingAncestor(string(to)))
			}
		}
	}
	step := mergeSteps(steps)
	for i, change := range step.Changes {
		if change.After.IsDir() && change.From == "" { // a new directory may have inherited the setgid bit
			if info, err := disk.Lstat(change.Path); err == nil && info.IsDir() {
				step.Changes[i].After.Mode = fstx.ModeOf(info.Mode())
			}
		}
	}
	var err error
	if call != nil {
		err = call.AddStep(step)
	}
	// The manifest is saved even if Add failed: the call retains the step for its next sync.
	saveErr := e.save(m)
	if err = cmp.Or(err, saveErr); err != nil {
		return step, err
	}
	if cleanupErr == nil {
		cleanupErr = fstx.Sync(nil, cleanedDirs)
	}
	if cleanupErr == nil {
		cleanupErr = disk.Remove(e.getIntentPath(in))
	}
	if cleanupErr != nil {
		slog.Warn("a batch left temporary files; the next start removes them", "batch", in.Batch, "error", cleanupErr)
	}
	return step, nil
}

// cleanUp removes the staged copy and new parent directories of a task that had no
// effect.
func (t intentTask) cleanUp() error {
	if t.Staged != "" {
		if err := removeStaged(string(t.Staged)); err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(t.Parents) {
		if entries, err := disk.ReadDir(string(dir)); err == nil && len(entries) == 0 {
			if err := disk.Remove(string(dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// findExistingAncestor returns the nearest ancestor of path that exists.
func findExistingAncestor(path string) (dir string) {
	for dir = range listSelfAndAncestors(filepath.Dir(path)) {
		if !isAbsent(dir) {
			break
		}
	}
	return dir
}

// filterApplied returns those effects of an unfinished task that are present on disk.
func filterApplied(effects history.Step) history.Step {
	effects.Changes = slices.DeleteFunc(effects.Changes, func(c history.Change) bool {
		return isAbsent(c.Path) == c.After.Exists() || c.From != "" && !isAbsent(c.From)
	})
	return effects
}

// mergeSteps merges the steps of several tasks, which may create the same directories.
func mergeSteps(steps []history.Step) (merged history.Step) {
	for _, step := range steps {
		merged.Changes = append(merged.Changes, step.Changes...)
		merged.Unrestorable = append(merged.Unrestorable, step.Unrestorable...)
	}
	slices.SortFunc(merged.Changes, fstx.ComparePaths)
	merged.Changes = slices.Compact(merged.Changes)
	return merged
}

// Recover finishes the rounds that a crash interrupted, and adds their changes to the
// matching calls, which come from [history.History.ListInterrupted].
func (e *Engine) Recover(calls []*history.Call) error {
	files, err := disk.ReadDir(e.intentDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; i < len(files) && err == nil; i++ {
		path := filepath.Join(e.intentDir(), files[i].Name())
		if strings.HasSuffix(path, ".tmp") {
			err = disk.Remove(path)
		} else {
			err = e.recoverRound(path, calls)
		}
	}
	return err
}

func (e *Engine) recoverRound(path string, calls []*history.Call) error {
	in := new(intent)
	if err := state.ReadJSON(path, intentVersion, in); err != nil {
		return err
	}
	m, err := e.Load(in.Client, in.Batch)
	if err != nil {
		return err
	}
	for i := range in.Tasks {
		t := &in.Tasks[i]
		if t.Index < 0 || t.Index >= len(m.Items) {
			return api.Errorf(api.CorruptState, "%s names an item that its batch does not have", path)
		}
		if item := &m.Items[t.Index]; item.State == Unknown {
			t.Begun = t.mayHaveBegun(item)
			if !t.Begun {
				item.setState(Pending, nil)
			}
		}
	}
	// Save the states first: finishRound removes the files from which they were
	// inferred.
	if err := e.save(m); err != nil {
		slog.Warn("cannot save the manifest of an interrupted batch", "batch", in.Batch, "error", err)
	}
	var call *history.Call
	for _, c := range calls {
		if header := c.Header(); header.ID == in.Call && header.Client == in.Client && len(c.Steps()) == in.Steps {
			call = c
		}
	}
	if _, err := e.finishRound(in, m, call); err != nil {
		slog.Warn("cannot record an interrupted batch; the next start retries", "batch", in.Batch, "error", err)
	}
	return nil
}

// mayHaveBegun is false if the disk proves that an Unknown item was not started: its
// copy is still staged, or its source is intact.
func (t intentTask) mayHaveBegun(item *Item) bool {
	if t.Staged != "" {
		return isAbsent(string(t.Staged))
	}
	if item.Op == Move {
		return isAbsent(string(item.Path))
	}
	effects := filterApplied(t.Effects.MapPaths(api.DecodePath))
	return len(effects.Changes) > 0 || len(effects.Unrestorable) > 0
}
