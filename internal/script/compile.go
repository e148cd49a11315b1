package script

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	esbuild "github.com/evanw/esbuild/pkg/api"
	"github.com/go-sourcemap/sourcemap"
)

// firstLine is where the script starts in stack traces. QuickJS gives every source the same name,
// so a line number beyond the length of runtime.js identifies the script.
const firstLine = 1000

// A compiledScript is JavaScript that defines the function main.
type compiledScript struct {
	javascript  string
	sourceLines []string // the source before compilation
	positions   *sourcemap.Consumer
	frame       *regexp.Regexp
}

// compile strips the types from the body of an async function.
func compile(code string) (*compiledScript, error) {
	code = strings.TrimPrefix(code, "\uFEFF")
	c := &compiledScript{sourceLines: strings.Split(code, "\n"), frame: regexp.MustCompile(`<eval>:(\d{4,}):(\d+)`)}
	// The function header is on the first line, so line numbers are unchanged.
	result := esbuild.Transform("async function main() {"+code+"\n}", esbuild.TransformOptions{
		Loader: esbuild.LoaderTS, Target: esbuild.ES2023,
		// QuickJS does not report unhandled rejections. Async functions that are lowered to generators
		// use the Promise of runtime.js, which does.
		Supported: map[string]bool{"async-await": false},
		Sourcemap: esbuild.SourceMapExternal, SourcesContent: esbuild.SourcesContentExclude,
	})
	if len(result.Errors) > 0 {
		first, line := result.Errors[0], 0
		if first.Location != nil {
			line = first.Location.Line
		}
		return nil, fmt.Errorf("SyntaxError: %s%s", first.Text, c.formatLocation(line))
	}
	var err error
	c.javascript = strings.Repeat("\n", firstLine-1) + string(result.Code)
	c.positions, err = sourcemap.Parse("", result.Map)
	return c, err
}

// findSourceLine returns the source line of the script's innermost frame in stack, or 0.
func (c *compiledScript) findSourceLine(stack string) int {
	match := c.frame.FindStringSubmatch(stack)
	if match == nil {
		return 0
	}
	line, _ := strconv.Atoi(match[1])
	column, _ := strconv.Atoi(match[2])
	_, _, line, _, _ = c.positions.Source(line-firstLine+1, column-1)
	return line
}

// formatLocation returns a source line with its number, or "" if line is 0.
func (c *compiledScript) formatLocation(line int) string {
	if line < 1 {
		return ""
	}
	line = min(line, len(c.sourceLines))
	return fmt.Sprintf("\nat line %d: %.200s", line, strings.TrimSpace(c.sourceLines[line-1]))
}
