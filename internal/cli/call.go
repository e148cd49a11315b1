package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

func (c toolCommands) newCallCommand() *cobra.Command {
	call := &cobra.Command{
		Use:     "call TOOL [JSON]",
		Short:   "Call any tool with JSON arguments, and print the outcome",
		Long:    "Call any tool with JSON arguments, and print the outcome. With - for JSON, read standard input.",
		Example: `  belay call grep '{"pattern": "func main", "output_mode": "files"}'`,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) (err error) {
			c.out.json = true
			arguments := []byte(strings.Join(args[1:], ""))
			if string(arguments) == "-" {
				if arguments, err = readInput(); err != nil {
					return err
				}
			}
			tool := strings.ReplaceAll(args[0], "-", "_")
			request, err := schema.Request(tool, arguments)
			if err != nil {
				c.conn.call(command.Context(), &api.RecordRefusalRequest{Tool: text.EscapeInvalid(tool)}) // best effort: err is shown either way
				return err
			}
			// A printed outcome without an error exits with 0, even if a search matched nothing.
			outcome := c.conn.call(command.Context(), request)
			if err := c.out.printOutcome(request, outcome); outcome.Error != nil {
				return err
			}
			return nil
		},
	}
	c.help.register(func() {
		for _, tool := range schema.ListTools() {
			call.ValidArgs = append(call.ValidArgs, tool.GetTool())
		}
	})
	return call
}
