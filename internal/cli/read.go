package cli

import (
	"context"

	"github.com/spf13/cobra"

	"belay/api"
)

// newReadCommand prints files like cat, without truncating them or their lines.
func (c toolCommands) newReadCommand() *cobra.Command {
	request := new(api.ReadFileRequest)
	b := c.bind("read", request)
	b.Long = "Print files, or some of their lines, as UTF-8."
	b.Example = "  belay read main.go --offset 40 -n 20\n  belay read server.log --offset -20"
	b.send = func(ctx context.Context) error {
		if c.out.json {
			return c.out.print(ctx, request)
		}
		paths := request.GetPaths()
		if request.GetPath() != "" || len(paths) == 0 {
			paths = append([]string{request.GetPath()}, paths...)
		}
		for _, path := range paths {
			request.Path, request.Paths, request.Cursor = path, nil, new(int64(0))
			if err := c.out.printPages(ctx, request); err != nil {
				return err
			}
		}
		return nil
	}
	return b.Command
}
