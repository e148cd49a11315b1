package claude

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/disk"
	"belay/internal/text"
)

// maxExitDelay is the time within which a formatter exits after it has written its file.
const maxExitDelay = 300 * time.Millisecond

// runUserHook runs argv, a hook of the user's, on the host. A PostToolUse hook often formats the file that a tool
// has edited. That change is recorded too, or it would conflict with a rewind of the edit.
func runUserHook(ctx context.Context, runtime *agent.Runtime, argv []string) error {
	// Claude Code can keep a hook's input open, so read only as far as the JSON object.
	var consumed bytes.Buffer
	h := &hook{runtime: runtime}
	decodeErr := json.NewDecoder(io.TeeReader(os.Stdin, &consumed)).Decode(&h.hookInput)
	command := exec.Command(argv[0], argv[1:]...)
	command.Env, command.Stdout, command.Stderr = runtime.Environ, os.Stdout, os.Stderr
	stdin, err := command.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, io.MultiReader(&consumed, os.Stdin)) // a hook need not read its input
		_ = stdin.Close()
	}()
	if decodeErr == nil && h.Event == "PostToolUse" && slices.Contains(strings.Split(editTools, "|"), h.ToolName) {
		defer h.beginFormatting(ctx)()
	}
	err = command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return agent.ExitCode(max(exit.ExitCode(), 1))
	}
	return err
}

// beginFormatting starts an edit of the file that the tool has changed. It is best effort: belay's own hook
// reports a failure to record.
func (h *hook) beginFormatting(ctx context.Context) (end func()) {
	var input fileToolInput
	var err error
	if h.session, err = h.runtime.Open(ctx, h.getConversation()); err != nil || json.Unmarshal(h.ToolInput, &input) != nil {
		return func() {}
	}
	_, _ = h.recordEdit(ctx) // belay's own hook runs concurrently, and the tool's edit must be recorded first
	_, path := input.getPath(h.ToolName)
	path = h.expandPath(path)
	if h.isClientFile(path, false) {
		return func() {}
	}
	id := api.NewID()
	before, _, _ := disk.ReadFile(path, text.MaxFileBytes) // an unreadable file has no words
	h.session.BeginEdit(ctx, &api.BeginEditRequest{CallId: id, CallerPrompts: true, Files: []*api.FileEdit{{Path: api.EncodePath(path)}}})
	return func() {
		after, info, err := disk.ReadFile(path, text.MaxFileBytes)
		_ = h.session.EndEdit(ctx, &api.EndEditRequest{EditId: id, Applied: err == nil && isFormatterChange(before, after, time.Since(info.ModTime()))})
	}
}

// isFormatterChange reports whether a change, made age before a hook exited, counts as the hook's. Any other may be
// the user's save, which a rewind must preserve.
func isFormatterChange(before, after []byte, age time.Duration) bool {
	return age < maxExitDelay || slices.Equal(listSortedWords(before), listSortedWords(after))
}

// listSortedWords ignores what formatters change: white space, punctuation and the order of imports.
func listSortedWords(content []byte) []string {
	return slices.Sorted(strings.FieldsFuncSeq(string(content), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }))
}
