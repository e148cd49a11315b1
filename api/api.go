// Package api is belay's contract with other programs: the messages and the
// service generated from belay/v1, the headers that give a call its context,
// and the one table of error codes.
//
// Handlers and engines use these types directly. There is no second schema.
package api

import (
	"crypto/rand"
	_ "embed"
	"encoding/hex"
)

//go:generate sh -c "cd .. && buf generate && buf build --exclude-imports -o api/descriptors.binpb && go run ./internal/schema/reference > docs/reference.md"

// Protocol is the version of the wire protocol. It increases when clients and daemons become incompatible.
const Protocol = 1

// MaxRequestBytes bounds one request on every interface.
const MaxRequestBytes = 32 << 20

// MaxPathBytes exceeds every system's path limit, and bounds the work that one path can cause.
const MaxPathBytes = 32 << 10

// The headers of a call. Paths in them are percent-encoded.
const (
	HeaderAuthorization = "authorization"   // "Bearer " and a token
	HeaderWorkspace     = "belay-workspace" // an id, or the path of a root
	HeaderSession       = "belay-session"   // one agent conversation
	HeaderTurn          = "belay-turn"      // JSON that describes the turn behind the call
	HeaderWorkingDir    = "belay-folder"    // where relative paths start; alone, it also finds the workspace
	HeaderTier          = "belay-tier"      // a tier; it can only restrict, except on the daemon's socket
	HeaderSettings      = "belay-settings"  // a local client's BELAY_* variables, as a URL query
	HeaderCanAsk        = "belay-can-ask"   // the caller watches for approvals, so a command may wait for one
	HeaderMask          = "belay-mask"      // a model may get the response to this CLI call or download, so known secrets in it are masked
	HeaderUmask         = "belay-umask"     // in octal, for what the call creates
	HeaderVia           = "belay-via"       // one of the Via values
	HeaderProtocol      = "belay-protocol"  // the sender's Protocol
	HeaderBuild         = "belay-build"     // when the client's binary was built, in Unix nanoseconds
)

// The interfaces that a call can come through.
const (
	ViaRPC     = "rpc"
	ViaMCP     = "mcp"
	ViaScript  = "script"
	ViaCLI     = "cli"
	ViaConsole = "console"
	ViaAgent   = "agent" // an agent client's shell or hook
)

// CLISession is the session of CLI commands that name no other.
const CLISession = "cli"

// The values of Change.Change.
const (
	Created  = "created"
	Modified = "modified"
	Deleted  = "deleted"
	// Renamed occurs only in FileDiff.Change.
	Renamed = "renamed"
)

// Descriptors is the FileDescriptorSet of belay/v1 with its comments, which
// the descriptors in generated code lack.
//
//go:embed descriptors.binpb
var Descriptors []byte

// IDLength is the number of hex digits in what NewID returns.
const IDLength = 12

// NewID returns a random id that is short enough to type.
func NewID() string {
	var id [IDLength / 2]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

// CheckProtocol rejects a call between a client and a daemon that state
// different protocol versions. A side that states none is not belay's own
// code. Identity and Shutdown always pass, so that an outdated daemon can be replaced.
func CheckProtocol(procedure, client, daemon string) error {
	if client == daemon || client == "" || daemon == "" ||
		procedure == ExecutorIdentityProcedure || procedure == ExecutorShutdownProcedure {
		return nil
	}
	return Errorf(ProtocolMismatch, "the client speaks protocol %.10q and the daemon %.10q", client, daemon)
}
