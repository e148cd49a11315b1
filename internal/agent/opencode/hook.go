package opencode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

// conversationFields identify the conversation of an event or a command.
type conversationFields struct {
	Session   string `json:"session"`
	Directory string `json:"directory"`
	Attended  bool   `json:"attended"`
}

func (f conversationFields) toConversation() agent.Conversation {
	return agent.Conversation{ID: f.Session, Dir: f.Directory, Attended: f.Attended}
}

// An event is what the plugin sends to the hook entry point.
type event struct {
	conversationFields

	// Name is start, prompt, before or after.
	Name string `json:"name"`
	// ID identifies the prompt or the tool call.
	ID     string   `json:"id"`
	Prompt string   `json:"prompt"`
	Tool   string   `json:"tool"`
	Args   toolArgs `json:"args"`
	// Shell and Entry are for start.
	Shell string      `json:"shell"`
	Entry agent.Entry `json:"entry"`
}

// toolArgs are the arguments of all the file tools.
type toolArgs struct {
	FilePath   string  `json:"filePath"`
	Path       string  `json:"path"`
	Content    *string `json:"content"`
	OldString  string  `json:"oldString"`
	NewString  string  `json:"newString"`
	ReplaceAll bool    `json:"replaceAll"`
	PatchText  string  `json:"patchText"`
}

// An eventResponse is what the hook entry point prints.
type eventResponse struct {
	Shell string `json:"shell,omitempty"`
	Note  string `json:"note,omitempty"`
	// Replaced contains the arguments that the tool must use instead of the model's.
	Replaced map[string]string `json:"replaced,omitempty"`
}

func runHook(ctx context.Context, runtime *agent.Runtime, _ []string) error {
	var e event
	if err := json.NewDecoder(os.Stdin).Decode(&e); err != nil {
		return fmt.Errorf("decode the plugin's event: %w", err)
	}
	response, err := e.handle(ctx, runtime)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(response)
}

func (e *event) handle(ctx context.Context, runtime *agent.Runtime) (response eventResponse, err error) {
	if e.Name == "start" {
		e.Entry.StateDir = runtime.Dirs.State
		response.Shell, err = writeShell(e.Entry, e.Shell)
		return response, err
	}
	session, err := runtime.Open(ctx, e.toConversation())
	if err != nil {
		return response, err
	}
	switch e.Name {
	case "prompt":
		if err := runtime.SaveConversation(os.Getppid(), e.toConversation()); err != nil {
			return response, err
		}
		response.Note, err = session.BeginPrompt(ctx, e.ID, e.Prompt)
	case "before":
		response.Replaced, err = e.checkTool(ctx, session, runtime.Dirs.Home)
	case "after":
		err = session.EndEdit(ctx, &api.EndEditRequest{EditId: e.ID, Applied: true})
	default:
		err = fmt.Errorf("the event %q is not supported", e.Name)
	}
	return response, err
}

// checkTool returns an error unless the tool may run. A plugin cannot prompt, so belay requests approvals itself.
func (e *event) checkTool(ctx context.Context, session *agent.Session, home string) (replaced map[string]string, err error) {
	pathArgument, path := "filePath", agent.ResolvePath(e.Directory, e.Args.FilePath)
	var decision agent.Decision
	switch e.Tool {
	case "grep":
		// Given a file, it searches that file's whole directory.
		return nil, errors.New("this tool cannot apply the read policy; use belay_grep, or grep in the shell")
	case "glob":
		pathArgument = "path"
		decision = session.CheckRead(ctx, agent.ResolvePath(e.Directory, e.Args.Path), false)
	case "read", "lsp":
		if isClientFile(path, home) {
			return nil, nil
		}
		decision = session.CheckRead(ctx, path, false)
	default:
		request := &api.BeginEditRequest{CallId: e.ID, Files: e.listEdits(path)}
		decision = session.BeginEdit(ctx, request)
		if e.Tool == "apply_patch" && decision.Verdict == agent.Allow {
			return nil, session.RejectRedirects(ctx, request.GetFiles())
		}
	}
	if decision.Verdict != agent.Allow {
		return nil, errors.New(decision.Reason)
	}
	if decision.Redirect != "" {
		return map[string]string{pathArgument: decision.Redirect}, nil
	}
	return nil, nil
}

func isClientFile(path, home string) bool {
	realPath, err := policy.RealPath(path)
	return err == nil && slices.ContainsFunc(listReadableDirs(home), func(dir string) bool { return pathutil.Within(realPath, dir) })
}

// listEdits returns the changes that the tool will make. path is that of write or edit.
func (e *event) listEdits(path string) (edits []*api.FileEdit) {
	if e.Tool == "apply_patch" {
		for _, path := range agent.ListPatchPaths(e.Args.PatchText, e.Directory) {
			edits = append(edits, &api.FileEdit{Path: api.EncodePath(path)})
		}
		return edits
	}
	edit := &api.FileEdit{Path: api.EncodePath(path), OldText: []byte(e.Args.OldString), NewText: []byte(e.Args.NewString), ReplaceAll: e.Args.ReplaceAll}
	if e.Tool == "write" && e.Args.Content != nil {
		edit.Content = []byte(*e.Args.Content)
	}
	return []*api.FileEdit{edit}
}
