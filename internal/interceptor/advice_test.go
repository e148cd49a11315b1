package interceptor

import (
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestAdviceForTheOwnerNamesCommandLines(t *testing.T) {
	for advice, expected := range map[string]string{
		"Call job with action=list.":                                "Run `belay job list`.",
		"Call job with action=wait for its result.":                 "Run `belay job wait ID` for its result.",
		"Call job with action=wait or action=kill.":                 "Run `belay job wait ID` or `belay job kill ID`.",
		`To restore them, call undo with calls=["a1"] and force.`:   "To restore them, run `belay undo --force a1`.",
		`To revert its changes, call undo with calls=["$(touch)"].`: "To revert its changes, run `belay undo` with calls=[\"$(touch)\"].",
		`Call batch with action=resume and id="b1".`:                "Run `belay batch resume b1`.",
		"Call read with view=hex, or view_image for an image.":      "Run `belay read` with `--view hex`, or `belay view-image` for an image.",
		"Run `belay undo --path dry_run`, or pass \"view=x\".":      "Run `belay undo --path dry_run`, or pass \"view=x\".",
	} {
		if actual := formatCommandLines(advice); actual != expected {
			t.Errorf("formatCommandLines(%q) = %q, expected %q", advice, actual, expected)
		}
	}
}

func TestNoNextActionShowsTheOwnerAToolCall(t *testing.T) {
	nextAction := regexp.MustCompile(`\bNext\(("(?:\\.|[^"])*")`)
	toolSyntax := regexp.MustCompile(` \w+=|[Cc]all (job|result|batch|history|undo|run|read|edit|write|stat|grep|glob|patch|replace)\b`)
	codeSpan := regexp.MustCompile("`[^`]*`")
	sources, count := os.DirFS(".."), 0
	err := fs.WalkDir(sources, ".", func(path string, _ fs.DirEntry, err error) error {
		// The history service rewords the next action of a RunningError.
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || path == "history/select.go" {
			return err
		}
		source, err := fs.ReadFile(sources, path)
		for _, match := range nextAction.FindAllSubmatch(source, -1) {
			format, _ := strconv.Unquote(string(match[1]))
			advice := formatCommandLines(strings.ReplaceAll(format, "%q", `"a1"`))
			if count++; toolSyntax.MatchString(codeSpan.ReplaceAllString(advice, "COMMAND")) {
				t.Errorf("%s: the owner would get the next action %q", path, advice)
			}
		}
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("found %d next actions, with the error %v", count, err)
	}
}
