package declare

import (
	"slices"
	"strings"
)

func classifyGo(s occurrence) string {
	if s.before == "func" {
		return "function"
	}
	if receiver, ok := strings.CutPrefix(s.before, "func ("); ok && strings.IndexByte(receiver, ')') == len(receiver)-1 && s.isFollowedBy("(") && s.indent == 0 {
		return "method"
	}
	// Otherwise the identifier, alone or in a list, must follow a keyword or be in its group.
	keyword, list, _ := strings.Cut(s.before, " ")
	if !isInList(keyword, "type const var") {
		keyword, list = "", s.before
	}
	if list != "" && (!consistsOf(list, ",") || !strings.HasSuffix(list, ",")) || s.isFollowedBy(".") {
		return ""
	}
	if keyword == "" {
		switch header := s.findBlockHeader(); {
		case strings.HasSuffix(header, "interface {") && s.isFollowedBy("("):
			return "method"
		case strings.HasSuffix(header, "struct {") && s.after != "" && !s.isFollowedBy("//", "`"):
			return "field"
		default:
			keyword, _ = strings.CutSuffix(header, " (")
		}
	}
	switch {
	case keyword == "const":
		return "constant"
	case keyword == "var":
		return "variable"
	case keyword != "type":
		return ""
	case s.isFollowedBy("struct") || strings.Contains(s.after, "] struct"):
		return "struct"
	case s.isFollowedBy("interface") || strings.Contains(s.after, "] interface"):
		return "interface"
	}
	return "type"
}

func classifyPython(s occurrence) string {
	switch s.before {
	case "def", "async def":
		if s.isInside("class") {
			return "method"
		}
		return "function"
	case "class":
		return "class"
	case "type":
		return selectKind(s.isFollowedBy("=", "["), "type")
	case "":
		if !s.isAssigned() && (!s.isFollowedBy(":") || s.after == ":") {
			return ""
		} else if s.indent == 0 {
			return "variable"
		}
		return selectKind(s.isInside("class"), "field")
	}
	return ""
}

func classifyJavaScript(s occurrence) string {
	const modifiers = "export default declare abstract async static public private protected readonly override get set accessor"
	generator := strings.TrimRight(s.before, "* ")
	if strings.HasSuffix(generator, "function") {
		s.before = generator
	}
	switch keyword := s.findKeyword(); keyword {
	case "function", "class":
		return keyword
	case "interface", "enum", "namespace", "type":
		return selectKind(s.isPrecededOnlyBy(modifiers+" const "+keyword) && s.isFollowedBy("=", "<", "{", "extends"), keyword)
	case "const", "let", "var":
		switch {
		case !s.isPrecededOnlyBy(modifiers + " " + keyword):
			return ""
		case s.hasFunctionValue():
			return "function"
		case keyword == "const":
			return "constant"
		}
		return "variable"
	}
	if !s.isPrecededOnlyBy(modifiers + " * #") {
		return ""
	}
	inType := func() bool { return s.isInside("class", "interface", "type") }
	switch {
	case s.isFollowedBy("(", "<", "?("):
		return selectKind(strings.HasPrefix(s.textAfterParameters(), "{") || inType(), "method")
	case s.isAssigned() && s.hasFunctionValue():
		return selectKind(inType(), "method")
	}
	return selectKind((s.isAssigned() || s.isFollowedBy(":", "?:", "!:", ";")) && inType(), "field")
}

// hasFunctionValue reports whether a JavaScript identifier is initialized with a function.
func (s occurrence) hasFunctionValue() bool {
	_, value, _ := strings.Cut(s.after, "= ")
	value = strings.TrimPrefix(value, "async ")
	parameter, _, arrow := strings.Cut(value, "=>")
	return strings.HasPrefix(value, "function") || arrow && consistsOf(parameter, "") ||
		startsWithAny(value, "(", "<") && startsWithAny(s.textAfterParameters(), "=>", ":")
}

func classifyRust(s occurrence) string {
	s.before = strings.TrimSuffix(s.before, " mut")
	if s.before == "macro_rules!" {
		return "macro"
	}
	switch keyword := s.findKeyword(); keyword {
	case "fn":
		if head := splitWords(s.findBlockHeader()); slices.Contains(head, "trait") || slices.Contains(head, "impl") && !slices.Contains(head, "fn") {
			return "method"
		}
		return "function"
	case "struct", "enum", "union", "trait", "type":
		return keyword
	case "mod":
		return "module"
	case "const":
		return selectKind(s.isFollowedBy(":") && consistsOf(s.before, "():"), "constant")
	case "static":
		return selectKind(s.isFollowedBy(":") && consistsOf(s.before, "():"), "variable")
	}
	if s.before == "" && s.isInside("enum") {
		return "variant"
	}
	return selectKind(s.isPrecededOnlyBy("pub pub(crate) pub(super)") && s.isFollowedBy(":") && !s.isFollowedBy("::") && s.isInside("struct", "union"), "field")
}

// classifyJava handles Java and C#.
func classifyJava(s occurrence) string {
	switch keyword := s.findKeyword(); keyword {
	case "class", "interface", "enum", "struct", "namespace":
		return keyword
	case "record":
		return selectKind(s.isFollowedBy("(", "<", "{", ":") || s.after == "", keyword)
	}
	for startsWithAny(s.before, "@", "[") { // annotations and attributes
		_, s.before, _ = strings.Cut(s.before, " ")
	}
	const modifiers = "public private protected internal static"
	inType := func() bool { return s.isInside("class", "interface", "enum", "struct", "record") }
	switch {
	case s.before == "" && s.isInside("enum") && (!s.isFollowedBy("(") || !strings.HasPrefix(s.textAfterParameters(), "{")):
		return "constant"
	case s.isPrecededOnlyBy(modifiers):
		return selectKind(s.isFollowedBy("(") && startsWithAny(s.textAfterParameters(), "{", ":", "throws", "=>") && inType(), "constructor")
	case !isType(s.before, "<>[],.?"), strings.HasSuffix(s.before, "."):
		return ""
	case slices.Contains(splitWords(s.before), "delegate"):
		return selectKind(s.isFollowedBy("(", "<"), "delegate")
	case s.isFollowedBy("(") || s.isFollowedBy("<") && strings.Contains(s.after, ">("):
		return "method"
	case s.isFollowedBy("{", "=>") || s.after == "":
		return selectKind(!slices.Contains(splitWords(s.before), "class") && inType(), "property")
	}
	return selectKind((s.isAssigned() || s.isFollowedBy(";")) && inType(), "field")
}

// classifyC handles C and C++.
func classifyC(s occurrence) string {
	if directive, ok := strings.CutPrefix(s.before, "#"); ok {
		return selectKind(strings.TrimSpace(directive) == "define", "macro")
	}
	switch keyword := s.findKeyword(); {
	case isInList(keyword, "struct class union enum namespace"):
		if slices.Contains(splitWords(s.before), "enum") {
			keyword = "enum"
		}
		return selectKind(s.after == "" && consistsOf(s.before, "<>,") || s.isFollowedBy("{", ":", "final", "/") && !s.isFollowedBy("::"), keyword)
	case keyword == "using":
		return selectKind(s.isAssigned(), "type")
	case strings.HasPrefix(s.before, "typedef "):
		pointer := strings.HasSuffix(s.before, "(*") && s.isFollowedBy(")") && strings.Count(s.before, "(") == 1
		return selectKind(pointer || !strings.Contains(s.before, "(") && s.isFollowedBy(";", "[", "(") && !s.isFollowedBy("(*"), "type")
	case s.before == "}" && s.indent == 0:
		return selectKind(s.isFollowedBy(";"), "type")
	case s.before == "" && s.indent > 0 && (s.after == "" || s.isFollowedBy(",", "=", "/")):
		return selectKind(s.isInside("enum"), "constant")
	case s.before != "" && !isType(strings.TrimPrefix(s.before, `extern "C"`), "*&:<>,~"):
		return ""
	}
	return classifyCDeclarator(s)
}

// classifyCDeclarator handles an identifier that is preceded by at most a type.
func classifyCDeclarator(s occurrence) string {
	if !s.isFollowedBy("(", ";", "[") && !s.isAssigned() {
		return ""
	}
	member := s.indent > 0 && s.isInside("class", "struct", "union") && !strings.ContainsAny(s.findBlockHeader(), "(=")
	if s.indent > 0 && !member && !s.isInside("namespace", "extern") {
		return ""
	}
	if !s.isFollowedBy("(") {
		if member {
			return selectKind(s.before != "", "field")
		}
		return selectKind(s.before != "" && s.before != "using", "variable")
	}
	next, kind := s.textAfterParameters(), "function"
	if member || strings.HasSuffix(s.before, "::") {
		kind = "method"
	}
	if end := strings.IndexAny(next, "{;"); end < 0 || next[end] == ';' {
		// Without a preceding type, this is a macro invocation.
		return selectKind(end >= 0 && (s.before != "" || member), "prototype")
	}
	return selectKind(s.before != "" || member || next[0] == '{', kind)
}

// isType reports whether text can be modifiers and a type, rather than a statement.
func isType(text, punctuation string) bool {
	const statements = "return new throw else await yield case goto delete in is as using import package assert extends implements throws co_return"
	outside := text // text without its type arguments
	if open, end := strings.IndexByte(text, '<'), strings.LastIndexByte(text, '>'); open >= 0 && end > open {
		outside = text[:open] + " " + text[end+1:]
	}
	words := splitWords(outside)
	if slices.Contains(words, "public") {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "new" })
	}
	return consistsOf(text, punctuation) && !strings.ContainsAny(outside, "<>,") && strings.Trim(text, "*&") != "" &&
		!slices.ContainsFunc(words, func(word string) bool { return isInList(word, statements) })
}

func selectKind(condition bool, kind string) string {
	if condition {
		return kind
	}
	return ""
}
