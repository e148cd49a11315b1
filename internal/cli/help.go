package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"belay/internal/schema"
)

// A lazyHelp defers the initialization that only help and shell completion need.
type lazyHelp struct {
	initializers []func()
}

func (h *lazyHelp) register(initializer func()) { h.initializers = append(h.initializers, initializer) }

func (h *lazyHelp) initialize() {
	for _, initializer := range h.initializers {
		initializer()
	}
	h.initializers = nil
}

// addHelpCommands adds cobra's help and completion commands and makes them reject unknown arguments, which by
// default they accept.
func addHelpCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Args = validateHelpTopic
		case "completion":
			command.RunE = showHelp // cobra validates arguments only for runnable commands
		}
	}
}

func validateHelpTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err == nil && topic.HasSubCommands() {
		return cobra.NoArgs(topic, rest)
	}
	return err
}

func showHelp(command *cobra.Command, _ []string) error { return command.Help() }

func (b *binding) setHelpText(operation *schema.Operation) {
	b.Long = cmp.Or(b.Long, schema.GetComment(operation.Method))
	summary, _, _ := strings.Cut(b.Long, ". ")
	summary, _, _ = strings.Cut(summary, ": ")
	b.Short = cmp.Or(b.Short, strings.TrimSuffix(summary, "."))
	if len(b.positional) > 0 {
		b.ValidArgs = b.positional[0].Rules.GetChoices()
	}
	if b.Use != b.Name() {
		return
	}
	for _, field := range b.positional {
		placeholder := formatArgumentName(field)
		if field.IsList() {
			placeholder += "..."
		}
		if !field.Rules.GetRequired() || field.Rules.GetStdin() {
			placeholder = "[" + placeholder + "]"
		}
		b.Use += " " + placeholder
	}
}

func formatArgumentName(field schema.Field) string { return strings.ToUpper(string(field.Name())) }

func formatFlagUsage(field schema.Field) string {
	usage := cmp.Or(getCommonUsage(field), strings.ReplaceAll(field.Doc(), "`", ""))
	if usage == "" && field.Rules.GetPosition() > 0 {
		usage = "The same as the argument " + formatArgumentName(field) + "."
	}
	if choices := field.Rules.GetChoices(); len(choices) > 0 {
		usage += " One of: " + strings.Join(choices, ", ") + "."
	}
	if field.Rules.GetStdin() {
		usage += " Read from standard input if not given."
	}
	return strings.TrimSpace(usage)
}

// getCommonUsage returns the usage of fields that have no proto comment (to save model context), and of limit,
// whose default differs in the CLI.
func getCommonUsage(field schema.Field) string {
	if field.Name() == "limit" {
		return "Maximum number of results. By default, text output is unlimited."
	}
	if field.Doc() != "" {
		return ""
	}
	return map[string]string{
		"call_id":           "Idempotency key: a retry with the same id takes effect once.",
		"cwd":               "Working directory of the command.",
		"dry_run":           "Show the changes without applying them.",
		"env":               "Set a variable; repeat for several.",
		"expected_revision": "Fail unless the file has this revision.",
		"ignore_case":       "Match case-insensitively.",
		"include_ignored":   "Include files that Git ignores.",
		"literal":           "Treat the pattern as a literal string.",
		"offset":            "Number of results to skip.",
		"replace_all":       "Replace every occurrence.",
		"stdin":             "Text for the command's standard input.",
		"word":              "Whole words only.",
	}[string(field.Name())]
}
