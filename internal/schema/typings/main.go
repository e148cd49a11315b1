// Typings prints the generated part of the TypeScript client: a type for each
// message, in the JSON that package schema reads and writes, and a method for each rpc.
package main

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/schema"
)

func main() {
	fmt.Printf(`// Generated from api/belay/v1 by "npm run build".

import type { CallOptions } from "./client.js";

export const protocol = %d;
export const maxRequestBytes = %d;
`, api.Protocol, api.MaxRequestBytes)
	var codes []string
	for _, info := range api.Codes {
		codes = append(codes, string(info.Code))
	}
	fmt.Printf("export type Code = %s;\n", formatUnion(codes))

	var requests, replies messages
	replies.add(new(api.Error).ProtoReflect().Descriptor())
	for _, operation := range schema.Operations() {
		requests.add(operation.Method.Input())
		replies.add(operation.Method.Output())
	}
	for _, message := range requests {
		printInterface(message, true)
	}
	for _, message := range replies {
		if !slices.Contains(requests, message) {
			printInterface(message, false)
		}
	}

	fmt.Print(`
/** How an rpc can be resent: unchanged, under its call id, or not once it may have arrived. */
export type Resend = "freely" | "by-id" | "never";

export abstract class Operations {
  protected abstract unary<Reply>(rpc: string, resend: Resend, request: object, options?: CallOptions): Promise<Reply>;
  protected abstract stream<Reply>(rpc: string, resend: Resend, request: object, options?: CallOptions): AsyncGenerator<Reply, void>;
`)
	for _, operation := range schema.Operations() {
		if !operation.Method.IsStreamingClient() { // fetch cannot stream requests everywhere; client.ts uses PUT /files
			printMethod(operation)
		}
	}
	fmt.Println("}")
}

// messages lists belay's messages in order of first use.
type messages []protoreflect.MessageDescriptor

func (m *messages) add(message protoreflect.MessageDescriptor) {
	if message == nil || isWellKnown(message) || slices.Contains(*m, message) {
		return
	}
	if !message.IsMapEntry() {
		*m = append(*m, message)
	}
	for _, field := range schema.ListFields(message) {
		m.add(field.Message())
	}
}

func isWellKnown(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile().Package() == "google.protobuf"
}

func formatTypeName(message protoreflect.MessageDescriptor) string {
	name := strings.ReplaceAll(strings.TrimPrefix(string(message.FullName()), "belay.v1."), ".", "")
	if name == "Error" {
		return "Failure" // JavaScript has a built-in Error
	}
	return name
}

// printInterface makes a request's fields optional unless required. In a response, only fields
// with presence are optional.
func printInterface(message protoreflect.MessageDescriptor, isRequest bool) {
	fmt.Printf("\n%sexport interface %s {\n", formatDoc("", schema.GetComment(message)), formatTypeName(message))
	for _, field := range schema.ListFields(message) {
		mark := ""
		if isRequest && !field.Rules.GetRequired() || !isRequest && field.HasPresence() {
			mark = "?"
		}
		fmt.Printf("%s  %s%s: %s;\n", formatDoc("  ", field.Doc()), field.Name(), mark, formatFieldType(field))
	}
	fmt.Println("}")
}

func formatFieldType(field schema.Field) string {
	if field.IsMap() {
		return "Record<string, " + formatFieldType(schema.Field{FieldDescriptor: field.MapValue()}) + ">"
	}
	name := "number"
	switch message := field.Message(); {
	case message != nil && isWellKnown(message):
		name = "unknown"
	case message != nil:
		name = formatTypeName(message)
	case len(field.Rules.GetChoices()) > 0:
		name = formatUnion(field.Rules.GetChoices())
	case field.Kind() == protoreflect.BytesKind:
		name = "/* base64 */ string"
	case field.Kind() == protoreflect.StringKind:
		name = "string"
	case field.Kind() == protoreflect.BoolKind:
		name = "boolean"
	}
	if field.IsList() {
		return "Array<" + name + ">"
	}
	return name
}

func printMethod(operation *schema.Operation) {
	rpc, input := string(operation.Method.Name()), operation.Method.Input()
	send, result, resend, fallback := "unary", "Promise<%s>", "never", " = {}"
	if !operation.IsUnary() {
		send, result = "stream", "AsyncGenerator<%s, void>"
	}
	if input.Fields().ByName("call_id") != nil {
		resend = "by-id"
	} else if operation.GetEffect() == api.Effect_EFFECT_READ {
		resend = "freely"
	}
	if slices.ContainsFunc(schema.ListFields(input), func(f schema.Field) bool { return f.Rules.GetRequired() }) {
		fallback = ""
	}
	fmt.Printf("\n%s  %s(request: %s%s, options?: CallOptions): %s {\n    return this.%s(%q, %q, request, options);\n  }\n",
		formatDoc("  ", schema.GetComment(operation.Method)), strings.ToLower(rpc[:1])+rpc[1:], formatTypeName(input), fallback,
		fmt.Sprintf(result, formatTypeName(operation.Method.Output())), send, rpc, resend)
}

func formatDoc(indent, comment string) string {
	if comment == "" {
		return ""
	}
	return indent + "/** " + strings.ReplaceAll(comment, "*/", `*\/`) + " */\n"
}

func formatUnion(values []string) string { return `"` + strings.Join(values, `" | "`) + `"` }
