package execserver

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"belay/internal/environ"
)

// URLVariable makes Codex use the exec-server at a URL as its only environment.
const URLVariable = "CODEX_EXEC_SERVER_URL"

// An envPolicy is Codex's shell_environment_policy. Its lists contain case-insensitive patterns with * and ?.
// See codex-rs/protocol/src/shell_environment.rs.
type envPolicy struct {
	// Inherit is all, core or none.
	Inherit               string            `json:"inherit"`
	IgnoreDefaultExcludes bool              `json:"ignoreDefaultExcludes"`
	Exclude               []string          `json:"exclude"`
	Set                   map[string]string `json:"set"`
	IncludeOnly           []string          `json:"includeOnly"`
}

// buildEnvironment returns the environment of the process that params start, given Codex's own.
func buildEnvironment(inherited environ.Vars, params *startParams) environ.Vars {
	env := environ.Vars{}
	if params.EnvPolicy != nil {
		env = params.EnvPolicy.apply(inherited)
	}
	maps.Copy(env, params.Env)
	deleteMatching(env, OwnerVariable, "CODEX_EXEC_SERVER_*", "NODE_REPL_AUTH_TOKEN", "CODEX_GUARDIAN_DECISIONS_API_KEY", "OPENAI_FEDERATION_RULE_ID",
		"OPENAI_IDENTITY_TOKEN_*", "OPENAI_SPIFFE_*", "SPIFFE_ENDPOINT_SOCKET", "OPENAI_WORKLOAD_IDENTITY_CONTEXT")
	return env
}

func (p *envPolicy) apply(inherited environ.Vars) environ.Vars {
	env := environ.Vars{}
	if p.Inherit == "all" || p.Inherit == "core" {
		maps.Copy(env, inherited)
	}
	if p.Inherit == "core" {
		retainMatching(env, "PATH", "SHELL", "TMPDIR", "TEMP", "TMP", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "USER")
	}
	if !p.IgnoreDefaultExcludes {
		deleteMatching(env, "*KEY*", "*SECRET*", "*TOKEN*")
	}
	deleteMatching(env, p.Exclude...)
	maps.Copy(env, p.Set)
	if len(p.IncludeOnly) > 0 {
		retainMatching(env, p.IncludeOnly...)
	}
	return env
}

func deleteMatching(env environ.Vars, patterns ...string) {
	matcher := compilePatterns(patterns)
	maps.DeleteFunc(env, func(name, _ string) bool { return matcher.MatchString(name) })
}

func retainMatching(env environ.Vars, patterns ...string) {
	matcher := compilePatterns(patterns)
	maps.DeleteFunc(env, func(name, _ string) bool { return !matcher.MatchString(name) })
}

func compilePatterns(patterns []string) *regexp.Regexp {
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, `.*`, `\?`, `.`)
	alternatives := slices.Clone(patterns)
	for i, pattern := range patterns {
		alternatives[i] = wildcards.Replace(regexp.QuoteMeta(pattern))
	}
	return regexp.MustCompile(`(?is)^(?:` + strings.Join(alternatives, "|") + `)$`)
}
