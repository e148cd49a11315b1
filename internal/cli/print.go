package cli

import (
	"context"
	"os"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/render"
	"belay/internal/schema"
)

// A printer sends requests over conn and prints their outcomes.
type printer struct {
	conn *connection
	json bool // --json
}

// call sends one request.
func (c *connection) call(ctx context.Context, request proto.Message) schema.Outcome {
	daemon, err := c.getClient(ctx)
	if err != nil {
		return schema.NewOutcome(nil, err)
	}
	if run, ok := request.(*api.RunCommandRequest); ok {
		c.addEnvironment(run)
	}
	if session := findSessionFilter(request); session != nil && *session == "" {
		*session = c.explicitSession()
	}
	return schema.Call(ctx, daemon.RPC, request)
}

// print sends one request and shows its outcome.
func (p *printer) print(ctx context.Context, request proto.Message) error {
	return p.printOutcome(request, p.conn.call(ctx, request))
}

// printAll prints every page of the response, using the maximum page size. With an explicit limit or --json,
// it prints one page.
func (p *printer) printAll(ctx context.Context, request proto.Message) error {
	if p.json || !setMaxLimit(request) {
		return p.print(ctx, request)
	}
	return p.printPages(ctx, request)
}

// printPages prints the response to request and to each of its continuations.
func (p *printer) printPages(ctx context.Context, request proto.Message) error {
	for {
		outcome := p.conn.call(ctx, request)
		if err := p.printOutcome(request, outcome); err != nil || outcome.Continuation() == nil {
			return err
		}
		var err error
		if request, err = schema.Follow(outcome.Continuation()); err != nil {
			return err
		}
	}
}

// setMaxLimit sets the request's limit field to its maximum. It returns false if the user has set a limit.
func setMaxLimit(request proto.Message) bool {
	message := request.ProtoReflect()
	for _, field := range schema.ListFields(message.Descriptor()) {
		if field.Name() == "limit" && field.Rules.Max != nil {
			if message.Has(field.FieldDescriptor) {
				return false
			}
			message.Set(field.FieldDescriptor, protoreflect.ValueOfInt32(int32(field.Rules.GetMax())))
		}
	}
	return true
}

// printOutcome prints outcome and returns its exitCode, or nil for 0.
func (p *printer) printOutcome(request proto.Message, outcome schema.Outcome) error {
	page := render.Outcome(detectStdoutStyle(), request, outcome)
	var err error
	if p.json {
		_, err = os.Stdout.Write(append(outcome.JSON(), '\n'))
	} else {
		_, err = os.Stdout.WriteString(page.Body.String())
		_, _ = os.Stderr.WriteString(page.Notes.String())
	}
	switch {
	case outcome.Error.GetCode() == string(api.InvalidArgument):
		return exitUsage
	case outcome.Error != nil, page.NoMatch, err != nil:
		return exitFailure
	}
	return nil
}
