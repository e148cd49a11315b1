// Package secret recognizes passwords, tokens and private keys in text, and masks known ones.
package secret

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Placeholder replaces a secret in the result of [Redact].
const Placeholder = "[redacted]"

// literal matches a character of a literal value. It excludes shell syntax, so a reference such as $TOKEN is
// not a secret, and redaction cannot hide a command.
const literal = "[^\\s\"'`$&;|<>(){}\\[\\]\\\\]"

// A rule finds one kind of secret, which is the first group of its pattern.
type rule struct {
	// keywords are in lower case. Text without any of them cannot match.
	keywords []string
	pattern  func() *regexp.Regexp
}

func newRule(keywords, pattern string) rule {
	return rule{strings.Fields(keywords), sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

var listRules = sync.OnceValue(func() []rule {
	const names = `(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|account|private|secret)[_-]?key)`
	return []rule{
		// The user information of a URL (RFC 3986, section 3.2.1): a password, or a token as the user name.
		newRule("@", "://[^/\\s:@]*:([^/\\s@$\"'`;|<>{][^/\\s@\"'`;|<>(]*)@"),
		newRule("@", `https?://([\w-]{20,})(?::[\w-]*)?@`),
		// Assignments, connection strings, headers and options.
		newRule("token secret pass key pwd _auth", `(?:(?i:`+names+`|;pwd|_auth|_pass)|_KEY)["']?[ \t]*[=:][ \t]*["']?(`+literal+`{6,})`),
		newRule("token secret pass key", `(?i)(?:^|\s)--[\w-]*`+names+`[ \t]+["']?([\w+/]`+literal+`{7,})`),
		newRule("bearer authorization", `(?i)(?:\bbearer[ \t]+|authorization["']?[ \t]*[=:][ \t]*["']?(?:(?:bearer|basic|token)[ \t]+)?)([\w.~+/=-]{8,})`),
		newRule("-u", `(?:^|\s)(?:-u|--user)[ =]["']?[\w.@-]+:(`+literal+`{6,})`),
		newRule("_pwd", `(?i)_pwd["']?[ \t]*[=:][ \t]*["']?(\w`+literal+`{5,})`), // not a path, as in INIT_PWD
		// The path of a webhook of Slack or Discord is its credential.
		newRule("hooks", `(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{12,})`),
		// The textual encoding of a private key (RFC 7468).
		newRule("private", `-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:(?:\s|\\n)+[A-Za-z0-9+/=]{16,})*)`),
		// The prefixes of GitHub, GitLab, npm, PyPI, Slack, Stripe, Anthropic and OpenAI tokens, and JSON Web Tokens.
		newRule("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- pypi- xox _live_ sk-",
			`\b((?:gh[pousr]_|github_pat_|glpat-|pypi-AgE|xox[abprs]-|[sr]k_live_|sk-(?:ant|proj)-)[\w-]{20,})`),
		newRule("npm_ eyj", `\b(npm_[A-Za-z0-9]{36}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})`),
	}
})

// A span is the byte range of a secret.
type span struct{ start, end int }

// findSpans returns the secrets in text, ordered by start. They may overlap.
func findSpans(text string) (spans []span) {
	lowerText := strings.ToLower(text)
	for _, r := range listRules() {
		if slices.ContainsFunc(r.keywords, func(keyword string) bool { return strings.Contains(lowerText, keyword) }) {
			for _, match := range r.pattern().FindAllStringSubmatchIndex(text, -1) {
				spans = append(spans, span{match[2], match[3]})
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	return spans
}

// Contains reports whether text contains a recognizable secret.
func Contains(text string) bool { return len(findSpans(text)) > 0 }

// Find returns the recognizable secrets in text. Each line of a private key is a separate item.
func Find(text string) (secrets []string) {
	for _, s := range findSpans(text) {
		secrets = append(secrets, strings.Fields(strings.ReplaceAll(text[s.start:s.end], `\n`, "\n"))...)
	}
	return secrets
}

// Redact replaces each recognizable secret in text by Placeholder.
func Redact(text string) string {
	var redacted strings.Builder
	offset := 0
	for _, s := range findSpans(text) {
		if s.start >= offset && s.end > s.start {
			redacted.WriteString(text[offset:s.start] + Placeholder)
			offset = s.end
		} else if s.start < offset {
			offset = max(offset, s.end)
		}
	}
	return redacted.String() + text[offset:]
}

// IsKeyFileContent reports whether text contains a recognizable secret or is a raw key.
func IsKeyFileContent(text string) bool { return Contains(text) || isRawKey(text) }

// isRawKey reports whether text is only a key in hexadecimal or Base64, as in the master.key of Rails.
func isRawKey(text string) bool {
	const minKeyBytes = 32
	text = strings.TrimSpace(text)
	return len(text) >= minKeyBytes && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("+/=_-", r)
	})
}

// IsDistinctive reports whether value is unlikely to occur in unrelated text. Masking a password such as
// "postgres" would corrupt source code, and reveal the password.
func IsDistinctive(value string) bool {
	const minBytes, minPhraseBytes = 8, 20
	hasDigit, hasLetter := strings.ContainsFunc(value, unicode.IsDigit), strings.ContainsFunc(value, unicode.IsLetter)
	hasMixedCase := value != strings.ToLower(value) && value != strings.ToUpper(value)
	return len(value) >= minPhraseBytes || len(value) >= minBytes && (hasDigit && hasLetter || hasMixedCase)
}

var (
	getPlainSettingPattern = sync.OnceValue(func() *regexp.Regexp {
		const value = `\d{0,5}|true|false|yes|no|on|off|trace|debug|info|warn|warning|error|test|development|staging|production|` +
			`(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d{1,5})?(?:/[a-z]{0,8}\d?){0,3}`
		return regexp.MustCompile(`(?i)^\s*(?:(?:export )?(\w+) ?= ?["']?(?:` + value + `)["']?\s*)?$`)
	})
	getSecretNamePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)pin|pass|pwd|secret|key|token|code|otp|cvv`) })
)

// IsPlainSetting reports whether a line of a .env file is blank, or assigns a value that cannot be a secret, such as
// a port, a boolean or a local URL.
func IsPlainSetting(line string) bool {
	match := getPlainSettingPattern().FindStringSubmatch(line)
	return match != nil && !getSecretNamePattern().MatchString(match[1])
}
