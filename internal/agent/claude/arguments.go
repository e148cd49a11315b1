package claude

import (
	"slices"
	"strings"

	"belay/api"
	"belay/internal/agent"
)

// checkArguments rejects the options with which a conversation would run without belay's settings.
func checkArguments(args []string) error {
	const skipsHooks, runsElsewhere = "disables the hooks that check and record file tools", "runs the conversation in another program"
	reasons := map[string]string{
		"--bare": skipsHooks, "--safe-mode": skipsHooks,
		"--cloud": runsElsewhere, "--environment": runsElsewhere, "--desktop": runsElsewhere,
	}
	return agent.Arguments(args).Reject(reasons)
}

// hasDenyOption reports whether args has either form of --disallowed-tools.
func hasDenyOption(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--disallowed") })
}

// extractSettings removes the --settings options from args, and returns the value of the last one, which is the
// one that Claude Code would use.
func extractSettings(args []string) (value string, remaining []string, err error) {
	options := agent.Arguments(args).Options()
	rest := args[len(options):]
	for i := 0; i < len(options); i++ {
		inline, isInline := strings.CutPrefix(options[i], "--settings=")
		switch {
		case isInline:
			value = inline
		case options[i] != "--settings":
			remaining = append(remaining, options[i])
		case i+1 == len(options):
			return "", nil, api.Errorf(api.InvalidArgument, "--settings needs a file or a JSON object")
		default:
			i++
			value = options[i]
		}
	}
	return value, append(remaining, rest...), nil
}

// findAddedDirs returns the values of --add-dir, which takes every argument up to the next option.
func findAddedDirs(args []string) (dirs []string) {
	options := agent.Arguments(args).Options()
	inList := false
	for _, option := range options {
		if dir, isInline := strings.CutPrefix(option, "--add-dir="); isInline {
			dirs = append(dirs, dir)
		}
		if strings.HasPrefix(option, "-") {
			inList = option == "--add-dir"
		} else if inList {
			dirs = append(dirs, option)
		}
	}
	return dirs
}
