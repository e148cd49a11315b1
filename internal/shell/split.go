package shell

import (
	"regexp"
	"strings"
	"sync"
)

// A simpleCommand is the part of a script between two control operators. A word whose value is unknown is "".
type simpleCommand struct {
	words []string
	// inputs and outputs are the files of its redirections.
	inputs, outputs []string
	// terminator is the control operator that follows it, or "".
	terminator string
}

// wordPartExpression matches a quoted string, an escaped character, a substitution or other characters of a word.
const wordPartExpression = `'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\((?:[^()]|\([^()]*\))*\)|` + "`[^`]*`" + `|\$?[^\s;&|()<>'"\\$` + "`" + `]+|\$`

var (
	// tokenPattern matches a comment, or else captures a redirection operator, a control operator or a word.
	tokenPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)^(?:[ \t]|\\\n)*(?:#[^\n]*|\d*(<<[-<]?|[<>]&|&?>[>|]?|<)|(&&|\|\||[;&|()\n])|((?:` + wordPartExpression + `)+))`)
	})
	wordPartPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)` + wordPartExpression) })
)

// splitCommands splits script up to its first unterminated quote. It recognizes bash's tokens but not its grammar.
func splitCommands(script, home string) (commands []simpleCommand) {
	var command simpleCommand
	var redirection, heredocEnd string
	for {
		match := tokenPattern().FindStringSubmatch(script)
		if match == nil {
			return append(commands, command)
		}
		script = script[len(match[0]):]
		switch operator, word := match[2], match[3]; {
		case operator != "":
			command.terminator = operator
			commands, command = append(commands, command), simpleCommand{}
			if operator == "\n" && heredocEnd != "" {
				script, heredocEnd = skipHeredoc(script, heredocEnd), ""
			}
		case word == "", word == "{":
		case redirection == "":
			command.words = append(command.words, evaluateWord(word, home))
		case redirection == "<":
			command.inputs = append(command.inputs, evaluateWord(word, home))
		case redirection == "<<", redirection == "<<-":
			heredocEnd = strings.Trim(word, `'"\`)
		case redirection != "<<<" && !strings.HasSuffix(redirection, "&"):
			command.outputs = append(command.outputs, evaluateWord(word, home))
		}
		redirection = match[1]
	}
}

// skipHeredoc returns what follows the line delimiter in script.
func skipHeredoc(script, delimiter string) string {
	for line := range strings.Lines(script) {
		script = script[len(line):]
		if strings.TrimSpace(line) == delimiter {
			break
		}
	}
	return script
}

// evaluateWord returns the value of word, or "" if it depends on anything but the home directory.
func evaluateWord(word, home string) string {
	var value strings.Builder
	if strings.HasPrefix(word+"/", "~/") {
		value.WriteString(home)
		word = word[1:]
	}
	for _, part := range wordPartPattern().FindAllString(word, -1) {
		if part[0] == '\'' {
			value.WriteString(part[1 : len(part)-1])
			continue
		}
		part = strings.Trim(part, `"`)
		for _, variable := range []string{"$HOME", "${HOME}"} {
			if strings.HasPrefix(part+"/", variable+"/") {
				value.WriteString(home)
				part = part[len(variable):]
			}
		}
		if strings.ContainsAny(part, "$`\\{") {
			return ""
		}
		value.WriteString(part)
	}
	return value.String()
}
