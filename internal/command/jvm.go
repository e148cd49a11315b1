package command

import (
	"fmt"
	"net/url"
	"strings"

	"belay/internal/credential/authority"
	"belay/internal/environ"
)

// configureJVM makes the command's JVMs use the proxy at proxyURL and trust authorities.
//
// A JVM ignores the usual variables, and prints a notice for each variable that it does read, such as
// JAVA_TOOL_OPTIONS. So the sandbox patches the JDK's default settings as the JVM reads them.
func (cmd *Command) configureJVM(vars environ.Vars, proxyURL *url.URL, authorities []*authority.Authority) {
	// See "Networking Properties" in the documentation of the package java.net.
	const properties = "\nhttp.proxyHost=%[1]s\nhttp.proxyPort=%[2]s\nhttps.proxyHost=%[1]s\nhttps.proxyPort=%[2]s\nhttp.nonProxyHosts=*.localhost\n"
	patches := map[string]func([]byte) []byte{
		"net.properties": func(original []byte) []byte {
			return fmt.Appendf(original, properties, proxyURL.Hostname(), proxyURL.Port())
		},
	}
	if len(authorities) > 0 {
		patches["cacerts"] = func(original []byte) []byte { return authority.ExtendKeyStore(original, authorities) }
	}
	cmd.Spec.JDKPatches = patches
	// Since Maven 3.9, the JVM's proxy is used only with this property. See Maven Resolver, "Configuration Options".
	vars["MAVEN_OPTS"] = strings.TrimSpace(vars["MAVEN_OPTS"] + " -Daether.connector.http.useSystemProperties=true")
}
