package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/schema"
)

// A binding is a command whose flags and arguments populate a request.
type binding struct {
	*cobra.Command

	// send runs once the request is populated. By default it prints every page.
	send func(ctx context.Context) error

	request    proto.Message
	positional []schema.Field
}

func getCommandName(name string) string { return strings.ReplaceAll(name, "_", "-") }

// bind derives a command from the descriptor of an operation's request.
func (a *app) bind(name string, request proto.Message) *binding {
	b := &binding{Command: &cobra.Command{Use: name}, request: request}
	b.send = func(ctx context.Context) error { return a.out.printAll(ctx, request) }
	b.RunE = func(command *cobra.Command, args []string) error {
		if err := b.parseArguments(args); err != nil {
			return err
		}
		return b.send(command.Context())
	}
	for _, field := range schema.ListFields(request.ProtoReflect().Descriptor()) {
		if field.Name() == "session" && findSessionFilter(request) != nil {
			continue // set by the global flag
		}
		flag := b.Flags().VarPF(fieldFlag{field, request}, getCommandName(string(field.Name())), field.Rules.GetShort(), "")
		if field.Kind() == protoreflect.BoolKind {
			flag.NoOptDefVal = "true"
		}
		if field.Rules.GetPosition() > 0 {
			b.positional = append(b.positional, field)
		}
		if choices := field.Rules.GetChoices(); len(choices) > 0 {
			a.help.completeChoices(b.Command, flag.Name, choices...)
		}
		a.help.register(func() { flag.Usage = cmp.Or(flag.Usage, formatFlagUsage(field)) })
	}
	slices.SortFunc(b.positional, func(x, y schema.Field) int { return int(x.Rules.GetPosition() - y.Rules.GetPosition()) })
	a.help.register(func() { b.setHelpText(schema.Of(request)) })
	return b
}

// setPositional makes the named field the only positional argument.
func (b *binding) setPositional(name protoreflect.Name) {
	fields := schema.ListFields(b.request.ProtoReflect().Descriptor())
	b.positional = []schema.Field{fields[slices.IndexFunc(fields, func(field schema.Field) bool { return field.Name() == name })]}
}

// parseArguments sets the request fields that come from args and from standard input.
func (b *binding) parseArguments(args []string) error {
	message := b.request.ProtoReflect()
	for i, field := range b.positional {
		if message.Has(field.FieldDescriptor) && !field.IsList() {
			continue // given as a flag
		}
		argCount := min(1, len(args))
		if field.IsList() && i == len(b.positional)-1 {
			argCount = len(args)
		}
		for _, arg := range args[:argCount] {
			if err := (fieldFlag{field, b.request}).Set(arg); err != nil {
				return err
			}
		}
		args = args[argCount:]
	}
	if len(args) > 0 {
		return usagef("unexpected argument %q", args[0])
	}
	for _, field := range schema.ListFields(message.Descriptor()) {
		if field.Rules.GetStdin() && !message.Has(field.FieldDescriptor) && (field.Rules.GetRequired() || !isTerminal(os.Stdin)) {
			input, err := readInput()
			if err != nil {
				return err
			}
			// A request with a base64 field can contain input that is not valid UTF-8.
			if flag := message.Descriptor().Fields().ByName("base64"); flag != nil && !message.Has(flag) && !utf8.Valid(input) {
				message.Set(flag, protoreflect.ValueOfBool(true))
				input = base64.StdEncoding.AppendEncode(nil, input)
			}
			return fieldFlag{field, b.request}.Set(string(input))
		}
	}
	return nil
}

// readInput reads standard input, up to api.MaxRequestBytes.
func readInput() ([]byte, error) {
	input, err := io.ReadAll(io.LimitReader(os.Stdin, api.MaxRequestBytes+1))
	if len(input) > api.MaxRequestBytes {
		return nil, api.TooLarge()
	}
	return input, err
}

// A fieldFlag is the flag for one field of a request.
type fieldFlag struct {
	field   schema.Field
	request proto.Message
}

func (f fieldFlag) Set(value string) error {
	if f.field.Rules.GetPath() {
		value = api.EncodePath(api.DecodePath(value))
	}
	if err := schema.CheckNotEmpty(f.field, value); err != nil {
		return err
	}
	if !utf8.ValidString(value) {
		return api.Errorf(api.InvalidEncoding, "%s is not UTF-8", f.field.Name()).Next("Convert it first, with iconv for example.")
	}
	if f.field.Kind() == protoreflect.StringKind && !f.field.IsList() { // avoids JSON-encoding what may be a large file
		if f.request.ProtoReflect().Has(f.field.FieldDescriptor) && len(f.field.Rules.GetChoices()) == 0 {
			// If the last value took precedence, `grep -e a -e b` would appear to search for both patterns.
			return errors.New("the flag takes one value, but was given twice")
		}
		f.request.ProtoReflect().Set(f.field.FieldDescriptor, protoreflect.ValueOfString(value))
		return nil
	}
	data := schema.AppendString(nil, value)
	switch {
	case f.field.IsMap():
		key, entry, ok := strings.Cut(value, "=")
		if !ok {
			return usagef("%s takes NAME=VALUE", f.field.Name())
		}
		data = fmt.Appendf(nil, "{%s:%s}", schema.AppendString(nil, key), schema.AppendString(nil, entry))
	case f.field.IsList() && f.field.Message() == nil:
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return f.field.Set(f.request, data)
}

func (f fieldFlag) Type() string {
	switch {
	case f.field.IsMap():
		return "NAME=VALUE"
	case f.field.Message() != nil:
		return "json"
	case f.field.Kind() == protoreflect.BoolKind, f.field.Kind() == protoreflect.StringKind:
		return f.field.Kind().String()
	case f.field.Kind() == protoreflect.BytesKind:
		return "base64"
	}
	return "int"
}

func (fieldFlag) String() string { return "" }
