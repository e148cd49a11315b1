package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// outcomeDeclaration is the envelope that Outcome.JSON writes.
const outcomeDeclaration = `type Outcome<T> =
  | { status: "completed" | "partial"; data: T; error?: undefined;
      coverage?: { scanned_files: number; skipped: Record<string, number>; truncated_by: string };
      continuation?: { tool: string; args: any } }
  | { status: "rejected" | "conflict" | "error" | "unknown"; data?: T;
      error: { code: string; message: string; effect: string; retry: string; next_action: string; approval_id?: string } };
`

// FormatDeclarations returns self-contained TypeScript declarations of tools for scripts. They are in
// the order of the proto file, whatever the order of tools.
func FormatDeclarations(tools []*Operation) string {
	var d declarationWriter
	d.WriteString(outcomeDeclaration + "declare const tools: {\n")
	for _, tool := range Operations() {
		if !slices.Contains(tools, tool) {
			continue
		}
		arguments := "args?"
		if slices.ContainsFunc(ListFields(tool.Method.Input()), func(f Field) bool { return f.Rules.GetRequired() }) {
			arguments = "args"
		}
		d.writeComment("  ", GetComment(tool.Method))
		fmt.Fprintf(&d, "  %s(%s: ", tool.GetTool(), arguments)
		d.writeObject("  ", tool.Method.Input(), true)
		d.WriteString("): Promise<Outcome<")
		d.writeObject("  ", tool.Method.Output(), false)
		d.WriteString(">>;\n")
	}
	d.WriteString("};\n")
	return d.String()
}

type declarationWriter struct {
	strings.Builder

	// ancestors is the stack of messages being written, which detects recursive types.
	ancestors []protoreflect.MessageDescriptor
}

func (d *declarationWriter) writeComment(indent, comment string) {
	if comment != "" {
		fmt.Fprintf(d, "%s/** %s */\n", indent, strings.ReplaceAll(comment, "*/", `*\/`))
	}
}

// writeObject writes a message's type. Arguments are optional unless required; a response has
// every field except those that Encode may omit. Nested types of a response are written on one
// line without comments, to save tokens.
func (d *declarationWriter) writeObject(indent string, message protoreflect.MessageDescriptor, input bool) {
	oneLine := !input && len(d.ancestors) > 0
	d.ancestors = append(d.ancestors, message)
	defer func() { d.ancestors = d.ancestors[:len(d.ancestors)-1] }()
	start, end, last := indent+"  ", "\n", indent
	if oneLine {
		start, end, last = " ", "", " "
	}
	d.WriteString("{" + end)
	for _, field := range listVisibleFields(message) {
		if !input && len(d.ancestors) == 1 && slices.Contains(envelopeFields, field.Name()) {
			continue
		}
		mark := ""
		if input && !field.Rules.GetRequired() || !input && field.HasPresence() {
			mark = "?"
		}
		if !oneLine {
			d.writeComment(start, field.Doc())
		}
		fmt.Fprintf(d, "%s%s%s: ", start, field.Name(), mark)
		d.writeField(start, field, input)
		d.WriteString(";" + end)
	}
	d.WriteString(last + "}")
}

func (d *declarationWriter) writeField(indent string, field Field, input bool) {
	switch {
	case field.IsMap():
		d.WriteString("Record<string, ")
		d.writeValue(indent, Field{field.MapValue(), field.Rules}, input)
		d.WriteString(">")
	case field.IsList() && input && field.Kind() == protoreflect.StringKind:
		d.WriteString("string | string[]")
	case field.IsList():
		d.writeValue(indent, field, input)
		d.WriteString("[]")
	default:
		d.writeValue(indent, field, input)
	}
}

func (d *declarationWriter) writeValue(indent string, field Field, input bool) {
	switch message, choices := field.Message(), field.Rules.GetChoices(); {
	case message != nil && (message.ParentFile().Package() == "google.protobuf" || slices.Contains(d.ancestors, message)):
		d.WriteString("any")
	case message != nil:
		d.writeObject(indent, message, input)
	case len(choices) > 0 && !field.IsList():
		quoted := make([]string, len(choices))
		for i, choice := range choices {
			quoted[i] = strconv.Quote(choice)
		}
		d.WriteString(strings.Join(quoted, " | "))
	default:
		d.WriteString(strings.Replace(getScalarType(field.Kind()), "integer", "number", 1))
	}
}
