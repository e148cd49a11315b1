// Package mcp exposes belay's tools over the Model Context Protocol.
//
// It contains no tool logic: schemas come from the descriptors, and each call is forwarded to the daemon.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/config"
	"belay/internal/render"
	"belay/internal/schema"
	"belay/internal/text"
	"belay/internal/version"
)

const serverInstructions = "Paths are relative to the workspace, or absolute. " +
	"Every change, a command's too, is recorded and can be reverted with undo."

// Options configure a server.
type Options struct {
	// Daemon returns the client for the next call.
	Daemon func(context.Context) (*connect.Client, error)
	// Settings select the available tools. If nil, the defaults apply.
	Settings *config.Config
	// Structured adds the Outcome to each result, and leaves isError unset.
	Structured bool
	// CodeMode offers only the tools that code mode needs.
	CodeMode bool
	// Companion is for a client whose native tools go through belay. It offers only the tools that such a client lacks, and prompts
	// for the approvals that block the client's own commands.
	Companion bool
	// ExtraTools are more tools for a companion to offer.
	ExtraTools []string
	// RunningDaemon is required with Companion. It is like Daemon, but its client does not start the daemon, so that
	// watching for approvals does not undo `belay stop`.
	RunningDaemon func(context.Context) (*connect.Client, error)
}

type server struct {
	Options
	exchanges

	handlers map[string]sdk.ToolHandler // of the enabled tools
}

// newServer returns a server and the handlers of its tools.
func newServer(options Options) (*sdk.Server, map[string]sdk.ToolHandler) {
	options.Settings = cmp.Or(options.Settings, config.Default())
	s := &server{Options: options, handlers: map[string]sdk.ToolHandler{}}
	serverOptions := &sdk.ServerOptions{
		Instructions: serverInstructions,
		// The SDK responds to prompts/list with an empty list, so the capability must be declared.
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}, Prompts: &sdk.PromptCapabilities{}},
	}
	if s.Companion {
		s.configureCompanion(serverOptions)
	}
	protocol := sdk.NewServer(&sdk.Implementation{Name: "belay", Version: version.String()}, serverOptions)
	for _, operation := range schema.ListTools() {
		if s.isEnabled(operation) {
			handler := s.newToolHandler(operation)
			protocol.AddTool(s.describeTool(operation), handler)
			s.handlers[operation.GetTool()] = handler
		}
	}
	protocol.AddReceivingMiddleware(s.recordUnknownTools, propagateCancellation)
	return protocol, s.handlers
}

func (s *server) isEnabled(tool *schema.Operation) bool {
	allowed := tool.IsAllowedBy(s.Settings.AllowedTools)
	if name := tool.GetTool(); s.CodeMode {
		return name == "run_code" || name == "load_sdk" || name == "read" && allowed
	}
	return allowed && (!s.Companion || isCompanionTool(tool.GetTool()) || slices.Contains(s.ExtraTools, tool.GetTool()))
}

// describeScriptTools lists the tools that scripts can call, for the description of run_code in code mode.
func (s *server) describeScriptTools() string {
	tools := schema.ListScriptable(s.Settings.AllowedTools)
	guide := "\nTools: " + strings.Join(schema.ListNames(tools), ", ") + ". load_sdk gives their arguments."
	tools = slices.DeleteFunc(tools, func(tool *schema.Operation) bool { return !slices.Contains(s.Settings.AlwaysLoaded, tool.GetTool()) })
	if len(tools) > 0 {
		guide += "\n" + schema.FormatDeclarations(tools)
	}
	return guide
}

func (s *server) describeTool(operation *schema.Operation) *sdk.Tool {
	tool := &sdk.Tool{
		Name:        operation.GetTool(),
		Description: schema.GetComment(operation.Method),
		InputSchema: json.RawMessage(operation.InputSchema()),
	}
	if s.CodeMode && tool.Name == "run_code" {
		tool.Description += s.describeScriptTools()
	}
	if s.Companion {
		tool.Meta = sdk.Meta{alwaysLoadKey: true}
	}
	if operation.GetEffect() == api.Effect_EFFECT_READ {
		tool.Annotations = &sdk.ToolAnnotations{ReadOnlyHint: true}
	}
	return tool
}

func (s *server) newToolHandler(operation *schema.Operation) sdk.ToolHandler {
	return func(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		request := operation.NewRequest()
		if err := schema.Decode(call.Params.Arguments, request); err != nil {
			s.recordRejection(ctx, call)
			return s.buildResult(request, schema.NewOutcome(nil, err)), nil
		}
		// The text form shows both streams together, and only a shared pipe preserves their order.
		if run, ok := request.(*api.RunCommandRequest); ok && !s.Structured {
			run.MergeStderr = true
		}
		daemon, err := s.Daemon(ctx)
		if err != nil {
			return s.buildResult(request, schema.NewOutcome(nil, err)), nil
		}
		return s.callTool(ctx, call, daemon, request), nil
	}
}

// An imageReply is a response that contains an image.
type imageReply interface {
	GetImage() []byte
	GetMimeType() string
}

func (s *server) buildResult(request proto.Message, outcome schema.Outcome) *sdk.CallToolResult {
	page := render.Outcome(render.Style{CodeMode: s.CodeMode}, request, outcome)
	result := &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: page.String()}}}
	// Several clients drop an image that comes with structured content.
	if reply, ok := outcome.Reply.(imageReply); ok && outcome.Error == nil {
		result.Content = append(result.Content, &sdk.ImageContent{Data: reply.GetImage(), MIMEType: reply.GetMimeType()})
	} else if s.Structured {
		result.StructuredContent = json.RawMessage(outcome.JSON())
	} else {
		result.IsError = outcome.Error != nil
	}
	return result
}

// recordRejection adds a call that cannot be forwarded to the audit log. It is best effort, because the model
// must receive the original error either way.
func (s *server) recordRejection(ctx context.Context, call *sdk.CallToolRequest) {
	if daemon, err := s.Daemon(ctx); err == nil {
		schema.Call(withHeaders(ctx, call), daemon, &api.RecordRefusalRequest{Tool: text.Truncate(text.EscapeInvalid(call.Params.Name), maxToolNameBytes)})
	}
}

// maxToolNameBytes is MCP's limit on the length of a tool name.
const maxToolNameBytes = 128

// recordUnknownTools is middleware that audits calls to unknown tools, which the SDK rejects itself.
func (s *server) recordUnknownTools(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if call, ok := request.(*sdk.CallToolRequest); ok && call.Params != nil && s.handlers[call.Params.Name] == nil {
			s.recordRejection(ctx, call)
		}
		return next(ctx, method, request)
	}
}
