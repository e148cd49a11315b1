package cli

import (
	"bytes"
	"context"
	"os"

	"github.com/spf13/cobra"

	"belay/api"
)

// newBatchCommand reads the operations from standard input, unless flags provide them.
func (c toolCommands) newBatchCommand() *cobra.Command {
	request := new(api.RunBatchRequest)
	b := c.bind("batch", request)
	b.Example = `  belay batch --operations '[{"op":"move","path":"old","to":"archive/old"}]'
  belay batch plan --protect src < operations.json
  belay batch resume ID`
	b.send = func(ctx context.Context) error {
		hasOperations := len(request.GetOperations()) > 0 || request.GetOperationsRef()+request.GetId() != ""
		if !hasOperations && request.GetAction() != "resume" && !isTerminal(os.Stdin) {
			input, err := readInput()
			if err != nil {
				return err
			}
			if len(bytes.TrimSpace(input)) == 0 {
				return usagef("there are no operations: pass them on standard input or with --operations")
			}
			if err := b.Flags().Lookup("operations").Value.Set(string(input)); err != nil {
				return err
			}
		}
		return c.out.print(ctx, request)
	}
	return b.Command
}
