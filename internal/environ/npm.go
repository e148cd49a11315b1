package environ

import (
	"os"
	"path/filepath"
	"strings"
)

func (v Vars) setNpm(key, value string) {
	for name := range v {
		if strings.EqualFold(name, "npm_config_"+key) { // npm's variable names are case-insensitive
			delete(v, name)
		}
	}
	v["npm_config_"+key] = value
}

// useLocalNodeHeaders lets native modules build without downloading headers. node-gyp reads this
// variable as it does npm_config_nodedir, about which npm warns.
func (v Vars) useLocalNodeHeaders() {
	const name = "npm_package_config_node_gyp_nodedir"
	prefix := v.findInstallPrefix("node")
	if prefix == "" || v[name]+v["npm_config_nodedir"]+v["NPM_CONFIG_NODEDIR"] != "" {
		return
	}
	if _, err := os.Stat(filepath.Join(prefix, "include", "node", "node.h")); err == nil {
		v[name] = prefix
	}
}
