package codex

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/agent/codex/execserver"
)

const (
	// belayServer is the name of belay's MCP server.
	belayServer = "belay"
	// installedEnvironment is belay's id in environments.toml, and urlEnvironment is the id that Codex gives to
	// the server at execserver.URLVariable.
	installedEnvironment = "belay"
	urlEnvironment       = "remote"
)

type table = map[string]any

// A config is the part of config.toml that belay reads.
type config struct {
	Servers  map[string]table `toml:"mcp_servers"`
	Projects map[string]struct {
		TrustLevel string `toml:"trust_level"`
	} `toml:"projects"`
}

// An environmentsFile is environments.toml.
type environmentsFile struct {
	Default      string        `toml:"default"`
	IncludeLocal *bool         `toml:"include_local"`
	Environments []environment `toml:"environments"`
}

type environment struct {
	ID      string   `toml:"id"`
	Program string   `toml:"program"`
	Args    []string `toml:"args"`
}

// decodeFile decodes the TOML file at path into target, and reports whether it exists.
func decodeFile(path string, target any) (exists bool, err error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = toml.Unmarshal(content, target)
	}
	if err != nil {
		return true, api.Errorf(api.InvalidConfig, "%s: %v", api.ShowPath(path), err).Next("Correct the file.")
	}
	return true, nil
}

// isInstalled reports whether environments.toml is the one that `belay setup` writes. It returns an error for any
// other, which would give the model an environment outside belay.
func isInstalled(codexHome string) (bool, error) {
	path := filepath.Join(codexHome, "environments.toml")
	var file environmentsFile
	if exists, err := decodeFile(path, &file); !exists || err != nil {
		return false, err
	}
	if len(file.Environments) == 1 && file.IncludeLocal != nil && !*file.IncludeLocal {
		if only := file.Environments[0]; only.ID == installedEnvironment && getLastValue(only.Args) == serverEntry && slices.Contains(only.Args, "agent") {
			return true, nil
		}
	}
	return false, api.Errorf(api.InvalidConfig, "%s defines environments in which Codex would run commands outside belay", api.ShowPath(path)).
		Next("Rename the file, or set CODEX_HOME to another directory.")
}

// loadServers returns the MCP servers that Codex will load with args in workingDir, merged over its config layers.
func loadServers(codexHome, workingDir string, args agent.Arguments) (map[string]table, error) {
	merged := config{Servers: map[string]table{}}
	paths := []string{"/etc/codex/config.toml"}
	if !args.Has("--ignore-user-config") {
		paths = append(paths, filepath.Join(codexHome, "config.toml"))
	}
	if profile := getLastValue(args.Values("-p", "--profile")); profile != "" {
		paths = append(paths, filepath.Join(codexHome, profile+".config.toml"))
	}
	if err := merged.mergeFiles(paths); err != nil {
		return nil, err
	}
	if err := merged.mergeFiles(merged.listProjectFiles(workingDir)); err != nil {
		return nil, err
	}
	for _, override := range args.Values("-c", "--config") {
		var layer config
		key, value, _ := strings.Cut(override, "=")
		if toml.Unmarshal([]byte(override), &layer) != nil { // Codex then takes the value as a string
			_ = toml.Unmarshal([]byte(key+"="+formatValue(value)), &layer) // Codex reports an invalid key
		}
		merged.mergeServers(layer)
	}
	return merged.Servers, nil
}

func (c *config) mergeFiles(paths []string) error {
	for _, path := range paths {
		layer := config{Projects: c.Projects}
		if _, err := decodeFile(path, &layer); err != nil {
			return err
		}
		c.Projects = layer.Projects
		c.mergeServers(layer)
	}
	return nil
}

func (c *config) mergeServers(layer config) {
	for name, server := range layer.Servers {
		if c.Servers[name] == nil {
			c.Servers[name] = table{}
		}
		maps.Copy(c.Servers[name], server)
	}
}

// listProjectFiles returns the config files of the trusted directories from the repository's root to workingDir.
func (c *config) listProjectFiles(workingDir string) (paths []string) {
	dirs := []string{workingDir}
	for dir := workingDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			break
		}
		if dir == filepath.Dir(dir) {
			dirs = []string{workingDir}
			break
		}
		dirs = append(dirs, filepath.Dir(dir))
	}
	rootTrust := c.Projects[getLastValue(dirs)].TrustLevel
	for _, dir := range slices.Backward(dirs) {
		if trust := c.Projects[dir].TrustLevel; trust == "trusted" || trust == "" && rootTrust == "trusted" {
			paths = append(paths, filepath.Join(dir, ".codex", "config.toml"))
		}
	}
	return paths
}

// getServerSettings returns the settings that make the exec-server environmentID start server. Codex skips a
// stdio server without them, because it has no local environment. The result is nil for any other server.
func getServerSettings(server table, environmentID string) table {
	if current := server["environment_id"]; server["command"] == nil || current != nil && current != "local" && current != installedEnvironment {
		return nil
	}
	settings := table{"environment_id": environmentID}
	if dir, _ := server["cwd"].(string); !filepath.IsAbs(dir) {
		settings["cwd"] = execserver.ProjectDir + "/" + dir
	}
	return settings
}

// formatValue returns value as an inline TOML value.
func formatValue(value any) string {
	var encoded bytes.Buffer
	_ = toml.NewEncoder(&encoded).SetTablesInline(true).Encode(table{"v": value}) // cannot fail for this type
	return strings.TrimSpace(strings.TrimPrefix(encoded.String(), "v = "))
}
