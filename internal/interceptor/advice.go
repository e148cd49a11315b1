package interceptor

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/call"
)

// commandLines maps the tool calls that follow "call" in next actions to the equivalent command
// lines. Of several patterns that match, the first applies.
var commandLines = []struct{ pattern, replacement string }{
	{`job with action=wait or action=kill`, "`belay job wait ID` or `belay job kill ID`"},
	{`job with action=list, or history`, "`belay job list`, or `belay history`"},
	{`job with action=list`, "`belay job list`"},
	{`(job|result) with action=(\w+)`, "`belay $1 $2 ID`"},
	{`batch with action=resume and id="(\w[\w.-]*)"`, "`belay batch resume $1`"},
	{`history with call="(\w[\w.-]*)"`, "`belay show $1`"},
	{`undo with calls=\["([\w.][\w.-]*)"\] and force`, "`belay undo --force $1`"},
	{`undo with calls=\["([\w.][\w.-]*)"\] and dry_run`, "`belay undo --dry-run $1`"},
	{`undo with calls=\["([\w.][\w.-]*)"\]`, "`belay undo $1`"},
	{`run with (host|pty)=true`, "it with `belay run --$1`"},
	{`run_code\b`, "`belay run-code`"},
	{`(batch|edit|history|read|run|stat|undo|write)\b`, "`belay $1`"},
}

// argumentPattern matches the names of arguments that next actions mention, and their values. It first
// matches quoted text, which must not change.
const argumentPattern = "`[^`]*`" + `|"(?:\\.|[^"])*"|\b(?:view_image|(?:action|background|host|open_stdin|pty|view)=\w+|` +
	`call_id|dry_run|expected_replacements|expected_revision|max_bytes|max_replacements|old_string|replace_all)\b`

// rewriteHint replaces the tool calls in an error's next action with command lines, for the owner
// at the CLI or the console.
func rewriteHint(ctx context.Context, c *call.Call, next Handler) error {
	err := next(ctx, c)
	if err == nil || !c.IsInteractive() {
		return err
	}
	failure := proto.CloneOf(api.AsError(err))
	failure.NextAction = formatCommandLines(failure.GetNextAction())
	return failure
}

type rewrite struct {
	pattern     *regexp.Regexp
	replacement string
}

// compileRewrites is lazy, because the CLI starts in the same binary.
var compileRewrites = sync.OnceValues(func() (calls []rewrite, arguments *regexp.Regexp) {
	for _, line := range commandLines {
		calls = append(calls,
			rewrite{regexp.MustCompile("Call " + line.pattern), "Run " + line.replacement},
			rewrite{regexp.MustCompile("call " + line.pattern), "run " + line.replacement})
	}
	return calls, regexp.MustCompile(argumentPattern)
})

func formatCommandLines(advice string) string {
	calls, arguments := compileRewrites()
	for _, r := range calls {
		advice = r.pattern.ReplaceAllString(advice, r.replacement)
	}
	return arguments.ReplaceAllStringFunc(advice, formatFlag)
}

// formatFlag returns the command-line form of a match of argumentPattern.
func formatFlag(argument string) string {
	switch {
	case argument[0] == '`' || argument[0] == '"':
		return argument
	case argument == "view_image":
		return "`belay view-image`"
	}
	return "`--" + strings.NewReplacer("=true", "", "=", " ", "_", "-").Replace(argument) + "`"
}
