package mcp

import (
	"context"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/api"
	"belay/internal/config"
)

// NewHandler serves streamable HTTP. It is stateless, as the latest MCP revision requires. The belay session
// comes from the belay-session header, or else from the MCP session ID. The query parameters "code" and
// "structured" are equivalent to the flags of `belay mcp`.
func NewHandler(daemon *connect.Client, settings *config.Source) http.Handler {
	type variant struct{ code, structured bool }
	var (
		mu           sync.Mutex // guards servers and serverConfig
		servers      map[variant]*sdk.Server
		serverConfig *config.Config
	)
	selectServer := func(request *http.Request) *sdk.Server {
		query := request.URL.Query()
		key := variant{query.Has("code"), query.Has("structured")}
		current, _ := settings.Current() // each call reports an invalid config file

		mu.Lock()
		defer mu.Unlock()
		if servers == nil || serverConfig != current {
			servers, serverConfig = map[variant]*sdk.Server{}, current
		}
		if servers[key] == nil {
			servers[key], _ = newServer(Options{
				Daemon:   func(context.Context) (*connect.Client, error) { return daemon, nil },
				Settings: current, CodeMode: key.code, Structured: key.structured,
			})
		}
		return servers[key]
	}
	stateless := sdk.StreamableHTTPOptions{
		DisableLocalhostProtection:   true, // the daemon checks Host on every route, against its configured names
		Stateless:                    true,
		MaxRequestBodyBytes:          api.MaxRequestBytes,
		PropagateRequestCancellation: true,
	}
	stateful := stateless
	stateful.Stateless, stateful.SessionTimeout = false, sessionIdleTimeout+time.Minute
	statelessHandler := sdk.NewStreamableHTTPHandler(selectServer, &stateless)
	return &sessionRouter{
		daemon:      daemon,
		stateless:   statelessHandler,
		cancellable: &canceller{stateless: statelessHandler},
		stateful:    sdk.NewStreamableHTTPHandler(selectServer, &stateful),
		lastUsed:    map[string]time.Time{},
	}
}
