// Package mcp_test tests the MCP server over stdio and HTTP.
package mcp_test

import "belay/internal/belaytest"

type Args = belaytest.Args
