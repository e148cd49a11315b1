// Package config loads the owner's settings and locates belay's directories.
// Settings come from one TOML file, overridden by BELAY_* environment variables.
// A client's variables can only tighten them.
//
// Invariant: an invalid setting is an error. It never falls back to a default,
// which might be more permissive than the owner intended.
package config

import "belay/internal/schema"

// Config contains every setting, and is immutable once loaded. To add a setting,
// add a field, its default to Default, its check to validateSettings, and its row
// to docs/configuration.md. Its environment variable is derived from its key.
type Config struct {
	Tier         string   `toml:"tier"`
	OutOfBounds  string   `toml:"out_of_bounds"`
	ReadAnywhere bool     `toml:"read_anywhere"`
	Owners       []string `toml:"owners"`
	ControlPlane []string `toml:"control_plane"`
	ApprovalTTL  Duration `toml:"approval_ttl"`
	ReadOnly     bool     `toml:"read_only"`
	Policy       string   `toml:"policy"`

	TextLimit     int      `toml:"text_limit"`
	OutputLimitMB int      `toml:"output_limit_mb"`
	AllowedTools  []string `toml:"allowed_tools"`
	AlwaysLoaded  []string `toml:"always_loaded"`

	IndexMemoryMB int `toml:"index_memory_mb"`
	WatchLimit    int `toml:"watch_limit"`

	Credentials []Credential `toml:"credential"`

	Allow    Allow      `toml:"allow"`
	DenyRead ListChange `toml:"deny_read"`
	AutoExec ListChange `toml:"landing_points"`
	Env      Env        `toml:"env"`
	Undo     Undo       `toml:"undo"`
	Limits   Limits     `toml:"limits"`
	Sandbox  Sandbox    `toml:"sandbox"`
	Serve    Serve      `toml:"serve"`
	TLS      TLS        `toml:"tls"`
	Audit    Audit      `toml:"audit"`
}

// Allow contains preapproved grants that apply in every workspace.
type Allow struct {
	Read     []string `toml:"read"`
	Write    []string `toml:"write"`
	Hosts    []string `toml:"hosts"`
	Ports    []int    `toml:"ports"`
	Packages bool     `toml:"packages"`
	EnvFiles []string `toml:"env_files"`
}

// A Credential is a secret that commands can send to Hosts, but not read.
type Credential struct {
	// Env is the variable in which commands get a placeholder. Unless Command is set, it has the secret on the host.
	Env string `toml:"env"`
	// Command prints the secret.
	Command []string `toml:"command"`
	Hosts   []string `toml:"hosts"`
}

// ListChange adds patterns to a built-in list and makes exceptions to it.
type ListChange struct {
	Add    []string `toml:"add"`
	Except []string `toml:"except"`
}

// Env configures the environment of sandboxed commands.
type Env struct {
	Pass       []string `toml:"pass"`
	LoginShell bool     `toml:"login_shell"`
}

// Undo limits the data that each workspace stores for undoing commands.
type Undo struct {
	BaselineMB int `toml:"baseline_mb"`
	IgnoredMB  int `toml:"ignored_mb"`
	HistoryMB  int `toml:"history_mb"`
}

// Limits bound each command with all its descendants. Zero means no limit.
type Limits struct {
	MemoryMB  int `toml:"memory_mb"`
	Processes int `toml:"processes"`
}

// Sandbox selects the backend that confines commands.
type Sandbox struct {
	Backend       string `toml:"backend"`
	AcceptPartial bool   `toml:"accept_partial"`
}

// Serve lists the allowed values of the Host and Origin headers.
type Serve struct {
	Hosts   []string `toml:"hosts"`
	Origins []string `toml:"origins"`
}

// TLS secures the network listener.
type TLS struct {
	Cert       string `toml:"cert"`
	Key        string `toml:"key"`
	ClientCA   string `toml:"client_ca"`
	SelfSigned bool   `toml:"self_signed"`
}

// Audit configures what the audit log stores, and when it is synced and compressed.
type Audit struct {
	SyncReads     bool     `toml:"sync_reads"`
	Evidence      bool     `toml:"evidence"`
	CompressAfter Duration `toml:"cool_after"`
}

// Default returns the settings that apply without a config file.
func Default() *Config {
	return &Config{
		Tier:          "workspace",
		OutOfBounds:   "ask",
		TextLimit:     32 << 10,
		OutputLimitMB: 64,
		ApprovalTTL:   "15m",
		IndexMemoryMB: 200,
		Env:           Env{LoginShell: true},
		Undo:          Undo{BaselineMB: 4 << 10, IgnoredMB: 1 << 10, HistoryMB: 5 << 10},
		Sandbox:       Sandbox{Backend: "auto"},
		Audit:         Audit{CompressAfter: "30m"},
	}
}

// validateSettings checks the constraints that the fields' types do not, and returns the results by key.
func (c *Config) validateSettings() map[string]error {
	return map[string]error{
		"tier":                  newEnumCheck("readonly", "confirm", "workspace", "full")(c.Tier),
		"out_of_bounds":         newEnumCheck("ask", "deny")(c.OutOfBounds),
		"owners":                checkEach(c.Owners, checkNotEmpty),
		"control_plane":         checkEach(c.ControlPlane, checkAbsolute),
		"allowed_tools":         checkEach(c.AllowedTools, checkToolName),
		"always_loaded":         checkEach(c.AlwaysLoaded, checkToolName),
		"text_limit":            newRangeCheck(1<<10, 64<<10)(c.TextLimit),
		"output_limit_mb":       newRangeCheck(1, 1<<20)(c.OutputLimitMB),
		"approval_ttl":          c.ApprovalTTL.validate(),
		"policy":                checkOptional(c.Policy, checkAbsolute),
		"index_memory_mb":       newRangeCheck(0, 1<<20)(c.IndexMemoryMB),
		"watch_limit":           newRangeCheck(-1, 1<<30)(c.WatchLimit),
		"limits.memory_mb":      newRangeCheck(0, 1<<30)(c.Limits.MemoryMB),
		"limits.processes":      newRangeCheck(0, 1<<22)(c.Limits.Processes),
		"undo.baseline_mb":      newRangeCheck(1, 1<<30)(c.Undo.BaselineMB),
		"undo.ignored_mb":       newRangeCheck(0, 1<<30)(c.Undo.IgnoredMB),
		"undo.history_mb":       newRangeCheck(1, 1<<30)(c.Undo.HistoryMB),
		"sandbox.backend":       newEnumCheck("auto", "namespaces", "landlock")(c.Sandbox.Backend),
		"tls.cert":              checkOptional(c.TLS.Cert, checkAbsolute),
		"tls.key":               checkOptional(c.TLS.Key, checkAbsolute),
		"tls.client_ca":         checkOptional(c.TLS.ClientCA, checkAbsolute),
		"audit.cool_after":      c.Audit.CompressAfter.validate(),
		"credential":            checkEach(c.Credentials, Credential.validate),
		"allow.read":            checkEach(c.Allow.Read, checkAbsolute),
		"allow.write":           checkEach(c.Allow.Write, checkAbsolute),
		"allow.hosts":           checkEach(c.Allow.Hosts, CheckHost),
		"allow.ports":           checkEach(c.Allow.Ports, newRangeCheck(1, 65535)),
		"allow.env_files":       checkEach(c.Allow.EnvFiles, newEnumCheck("commands", "tools")),
		"deny_read.add":         checkEach(c.DenyRead.Add, checkPattern),
		"deny_read.except":      checkEach(c.DenyRead.Except, checkPattern),
		"landing_points.add":    checkEach(c.AutoExec.Add, checkPattern),
		"landing_points.except": checkEach(c.AutoExec.Except, checkPattern),
		"env.pass":              checkEach(c.Env.Pass, checkPattern),
	}
}

func checkToolName(name string) error {
	_, err := schema.SelectOperations(schema.ListTools(), name)
	return err
}
