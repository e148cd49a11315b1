package toolchain

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	gitconfig "belay/internal/git/config"
)

// isSecretKey reports whether the value of a setting is, or identifies, a credential.
func isSecretKey(key string) bool {
	// npm's per-registry keys have the form //host/path/:_authToken.
	key = strings.ToLower(key[strings.LastIndexByte(key, ':')+1:])
	if slices.Contains([]string{"auth-type", "always-auth", "npmalwaysauth", "signingkey", "keyring-provider", "keyring"}, key) {
		return false
	}
	for _, part := range []string{"token", "secret", "passw", "passphrase", "credential", "cookie", "username", "httpheaders", "extraheader", "authident", "authoriz"} {
		if strings.Contains(key, part) {
			return true
		}
	}
	for _, suffix := range []string{"key", "keyfile", "auth", "pass", "pwd"} {
		if strings.HasSuffix(key, suffix) {
			return true
		}
	}
	return slices.Contains([]string{"cert", "certfile", "otp", "env"}, key)
}

// secretInValuePattern matches the user information of a URL, the token in a conda channel's path, a query
// parameter or command-line option with a secret name, and an HTTP authorization.
var secretInValuePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(https?://)[^/\s]*@|(://)[^/\s:]*:[^/\s]*@|(/)t/[\w-]{16,}/|((?:token|secret|passw\w*|key)=|bearer |basic )[^\s&"']+`)
})

func sanitizeValue(value string) string {
	return secretInValuePattern().ReplaceAllString(value, "$1$2$3$4")
}

// splitSetting returns the unquoted key and value of a line in INI, properties or YAML syntax.
// The key is empty if the line has neither "=" nor a colon that ends a YAML key.
func splitSetting(line string) (key, value string) {
	line = strings.TrimSpace(line) + " "
	index := strings.IndexByte(line, '=')
	if colon := strings.Index(line, ": "); colon >= 0 && (index < 0 || colon < index) {
		index = colon
	}
	if index < 0 {
		return "", ""
	}
	return strings.Trim(line[:index], " \t\"'[]-"), strings.Trim(line[index+1:], " \t\"'")
}

// sanitizeLines sanitizes a file in INI or block-style YAML syntax. With a setting it removes the continuation
// lines, and a YAML key that is left without a value.
func sanitizeLines(content []byte) []byte {
	return filterLines(content, func(line string) bool {
		key, value := splitSetting(line)
		if key == "" || strings.Contains(key, "://") && strings.Contains(key, "?") {
			// A section, a list item, or a URL that continues a list.
			return strings.HasPrefix(line, "[") || strings.HasPrefix(line, "- ") || strings.Contains(line, "://")
		}
		// The keys of a flow mapping are not parsed, so any of its words may be one.
		hasSecretEntry := strings.Contains(value, "{") && slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`{}:,"' `, r) }), isSecretKey)
		return !isSecretKey(key) && key != "email" && !hasSecretEntry
	})
}

// sanitizeYarnrc sanitizes Yarn 1's format, in which a space separates key and value.
func sanitizeYarnrc(content []byte) []byte {
	return filterLines(content, func(line string) bool {
		key, _, found := strings.Cut(line, " ")
		return found && !isSecretKey(strings.Trim(key, `"`))
	})
}

func sanitizeGoEnv(content []byte) []byte {
	return filterLines(content, func(line string) bool {
		key, _ := splitSetting(line)
		return key != "" && key != "GOAUTH" && (strings.HasPrefix(key, "GO") || strings.HasPrefix(key, "CGO_") || slices.Contains([]string{"CC", "CXX", "AR", "FC", "PKG_CONFIG"}, key))
	})
}

// sanitizeGradleProperties retains only the properties of Gradle and its usual plugins. Build scripts
// choose the names of the others, which are mostly credentials.
func sanitizeGradleProperties(content []byte) []byte {
	return filterLines(content, func(line string) bool {
		key, _ := splitSetting(line)
		return !isSecretKey(key) && slices.ContainsFunc([]string{"org.gradle.", "kotlin.", "android.", "systemProp."}, func(prefix string) bool {
			return strings.HasPrefix(key, prefix)
		})
	})
}

// filterLines returns the lines that are not comments and for which retain, given the trimmed line, returns true.
func filterLines(content []byte, retain func(line string) bool) []byte {
	getIndent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	var lines []string
	removedIndent, isContinued := -1, false
	for line := range strings.Lines(string(content)) {
		trimmed := strings.TrimSpace(line)
		switch {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case removedIndent >= 0 && (isContinued || getIndent(line) > removedIndent):
		case !isContinued && !retain(trimmed):
			removedIndent = getIndent(line)
		default:
			removedIndent = -1
			if before, _, found := strings.Cut(line, " #"); found {
				line = before + "\n"
			}
			lines = append(lines, sanitizeValue(line))
		}
		isContinued = strings.HasSuffix(trimmed, `\`)
	}
	var reversed []string
	next := ""
	for _, line := range slices.Backward(lines) {
		hasValue := getIndent(next) > getIndent(line) || strings.HasPrefix(strings.TrimSpace(next), "- ")
		if hasValue || !strings.HasSuffix(strings.TrimSpace(line), ":") {
			reversed, next = append(reversed, line), line
		}
	}
	slices.Reverse(reversed)
	return []byte(strings.Join(reversed, ""))
}

// sanitizeTOML returns an empty file if content is invalid.
func sanitizeTOML(content []byte) []byte {
	var table map[string]any
	if toml.Unmarshal(content, &table) != nil {
		return nil
	}
	sanitized, _ := toml.Marshal(sanitizeTree(table)) // decoded values can be encoded
	return sanitized
}

func sanitizeTree(node any) any {
	switch node := node.(type) {
	case string:
		return sanitizeValue(node)
	case []any:
		for index, element := range node {
			node[index] = sanitizeTree(element)
		}
	case map[string]any:
		for key, value := range node {
			if isSecretKey(key) {
				delete(node, key)
			} else {
				node[key] = sanitizeTree(value)
			}
		}
	}
	return node
}

// sanitizeXML sanitizes Maven's settings. It returns empty settings if content is invalid.
func sanitizeXML(content []byte) []byte {
	var output bytes.Buffer
	decoder := xml.NewDecoder(bytes.NewReader(content))
	for depth := 0; ; {
		token, err := decoder.Token()
		if err != nil {
			return []byte("<settings/>\n")
		}
		switch token := token.(type) {
		case xml.StartElement:
			if isSecretKey(token.Name.Local) {
				_ = decoder.Skip() // the next Token call returns the error
				continue
			}
			depth++
			output.WriteString("<" + token.Name.Local + ">")
		case xml.EndElement:
			depth--
			output.WriteString("</" + token.Name.Local + ">\n")
			if depth == 0 {
				return output.Bytes()
			}
		case xml.CharData:
			if depth > 0 {
				_ = xml.EscapeText(&output, []byte(sanitizeValue(string(bytes.TrimSpace(token))))) // a Buffer does not fail
			}
		}
	}
}

// isSecretGitSetting includes the credential helpers, which cannot reach their stores from the sandbox.
func isSecretGitSetting(setting gitconfig.Setting) bool {
	return setting.Section == "credential" || setting.Section != "alias" && isSecretKey(setting.Key)
}

func sanitizeGitConfig(content []byte) []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var output bytes.Buffer
	previousHeader := ""
	for _, setting := range parseGitConfig(content) {
		if isSecretGitSetting(setting) {
			continue
		}
		header := "[" + setting.Section + "]\n"
		if setting.Subsection != "" {
			header = fmt.Sprintf("[%s \"%s\"]\n", setting.Section, escape(sanitizeValue(setting.Subsection)))
		}
		if header != previousHeader {
			output.WriteString(header)
			previousHeader = header
		}
		fmt.Fprintf(&output, "\t%s = \"%s\"\n", setting.Key, escape(sanitizeValue(setting.Value)))
	}
	return output.Bytes()
}
