package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

func (c toolCommands) newListCommand() *cobra.Command {
	request := new(api.BrowseProjectRequest)
	b := c.bind("list", request)
	b.send = func(ctx context.Context) error {
		return c.out.streamSearch(ctx, request, &api.StreamSearchRequest{List: request})
	}
	return b.Command
}

func (c toolCommands) newGlobCommand() *cobra.Command {
	request := new(api.GlobRequest)
	b := c.bind("glob", request)
	b.Use = "glob PATTERN... [DIR...]"
	b.Flags().Lookup("paths").Hidden = true
	b.Example = "  belay glob '*.go' '!*_test.go' internal\n  belay glob '*' --sort modified --limit 10 -l"
	b.send = func(ctx context.Context) error {
		// Patterns never match directories, so trailing arguments that name directories are search paths.
		for last := len(request.GetPattern()) - 1; last > 0 && request.GetPath() == ""; last-- {
			if info, err := os.Stat(request.Pattern[last]); err != nil || !info.IsDir() {
				break
			}
			request.Pattern, request.Paths = request.Pattern[:last], append(request.Paths, api.EncodePath(request.Pattern[last]))
		}
		return c.out.streamSearch(ctx, request, &api.StreamSearchRequest{Glob: request})
	}
	return b.Command
}

func (c toolCommands) newGrepCommand() *cobra.Command {
	request := new(api.GrepRequest)
	b := c.bind("grep", request)
	b.Use = "grep PATTERN [PATH...]"
	b.Flags().Lookup("paths").Hidden = true
	b.Example = "  belay grep -i deadlock kernel -g '*.c' -C 2\n  belay grep NewServer --output-mode definitions"
	files := b.Flags().BoolP("files-with-matches", "l", false, "The same as --output-mode files.")
	count := b.Flags().BoolP("count", "c", false, "The same as --output-mode count.")
	contextLines := b.Flags().Int32P("context", "C", 0, "Context lines on both sides.")
	for name, short := range map[string]string{"line-number": "n", "recursive": "r", "extended-regexp": "E"} {
		b.Flags().BoolP(name, short, false, "") // always in effect; accepted for compatibility with grep
		b.Flags().Lookup(name).Hidden = true
	}
	b.send = func(ctx context.Context) error {
		request.Before, request.After = cmp.Or(request.GetBefore(), *contextLines), cmp.Or(request.GetAfter(), *contextLines)
		if *files {
			request.OutputMode = "files"
		} else if *count {
			request.OutputMode = "count"
		}
		return c.out.streamSearch(ctx, request, &api.StreamSearchRequest{Grep: request})
	}
	return b.Command
}

// A pagedRequest is a list, glob or grep request.
type pagedRequest interface {
	proto.Message
	GetLimit() int32
}

// streamSearch prints all results of one streamed search. With --json or a limit, it prints one page.
func (p *printer) streamSearch(ctx context.Context, request pagedRequest, streamRequest *api.StreamSearchRequest) error {
	if p.json || request.GetLimit() != 0 {
		return p.print(ctx, request)
	}
	if !p.conn.isLocal() {
		return p.printAll(ctx, request) // only the owner may stream, because only pages can be stored as evidence
	}
	if err := schema.Validate(request); err != nil {
		return p.printOutcome(request, schema.NewOutcome(nil, err))
	}
	daemon, err := p.conn.getClient(ctx)
	if err != nil {
		return err
	}
	stream, err := daemon.StreamSearch(ctx, streamRequest)
	if err != nil {
		return err
	}
	defer stream.Close()
	for pageRequest := proto.Message(request); ; {
		page, err := stream.Receive()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return p.printOutcome(request, schema.NewOutcome(nil, err))
		}
		outcome := schema.Outcome{Reply: page.GetGrep()}
		if page.List != nil {
			outcome.Reply = page.GetList()
		} else if page.Glob != nil {
			outcome.Reply = page.GetGlob()
		}
		if err := p.printOutcome(pageRequest, outcome); err != nil || outcome.Continuation() == nil {
			return err
		}
		if pageRequest, err = schema.Follow(outcome.Continuation()); err != nil {
			return err
		}
	}
}
