package cli

import "testing"

func TestSubcommandsAreListedUnderTheirNames(t *testing.T) {
	for _, c := range newApp().listAllCommands() {
		if actual := c.build().Name(); actual != c.name {
			t.Errorf("the subcommand listed as %q has the name %q", c.name, actual)
		}
	}
}

func TestOnlyTheSelectedSubcommandIsBuilt(t *testing.T) {
	for expected, args := range map[string][]string{
		"run":    {"run", "--", "grep", "help"},
		"write":  {"--json", "write", "read"},
		"claude": {"--session", "run", "--tier=confirm", "claude", "--unknown"},
	} {
		if commands := newApp().newRootCommand(args).Commands(); len(commands) != 1 || commands[0].Name() != expected {
			t.Errorf("%q built %d subcommands, expected only %s", args, len(commands), expected)
		}
	}
	for _, args := range [][]string{nil, {"help", "run"}, {"rnu", "run"}, {"--limit", "1", "read"}, {"--", "run"}} {
		a := newApp()
		if count := len(a.newRootCommand(args).Commands()); count < len(a.listAllCommands()) {
			t.Errorf("%q built %d subcommands, expected all", args, count)
		}
	}
}
