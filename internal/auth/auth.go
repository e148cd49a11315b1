// Package auth identifies the caller: the owner, or a paired client with the
// directory permissions that the administrator's policy file grants it.
//
// Invariant: a paired client's permissions come from the files' content at the
// start of each call. A file that is unreadable or invalid grants nothing.
package auth

import (
	"crypto/subtle"
	"errors"
	"path/filepath"
	"sync"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/reload"
)

// OwnerID is the client ID of the user who runs the daemon.
const OwnerID = "owner"

// A Client is a caller and a snapshot of its permissions at the start of a call.
type Client struct {
	ID string
	// Policy contains a paired client's permissions. It is nil for the owner.
	Policy *policy.Client
	// RequireTurn denies local effects to calls that have no turn.
	RequireTurn bool
	Limits      Limits

	tokenHash string
}

// Limits bound a client's concurrent calls, jobs and sessions. Zero means unlimited.
type Limits struct {
	Calls, Jobs, Sessions int
}

// Owner returns the client that the owner's token identifies.
func Owner() *Client { return &Client{ID: OwnerID} }

// IsOwner reports whether the client is the owner.
func (c *Client) IsOwner() bool { return c.ID == OwnerID }

// Options configure an Authenticator.
type Options struct {
	// StateDir is the real path of the state directory.
	StateDir   string
	OwnerToken string
	// PolicyPath is the path of the administrator's policy file.
	PolicyPath string
	// AllowedParents are real paths. Permissions apply only within them.
	AllowedParents []string
	// ProtectedPaths are belay's files and directories. The policy file is invalid
	// if one of them overlaps AllowedParents.
	ProtectedPaths []string
	// Pin is appended to new tokens. It is empty unless the certificate is self-signed.
	Pin string
}

// An Authenticator maps tokens to clients and enforces their concurrency limits.
type Authenticator struct {
	options     Options
	ownerHash   string
	policyFile  *reload.File[clientPolicy]
	pairingFile *reload.File[pairingFile]

	// writeMu serializes changes to pairingFile. It is held across fsync, so only
	// ApprovePairing and RevokePairing take it.
	writeMu sync.Mutex
	pending pendingQueue

	slotsMu    sync.Mutex // guards slotsInUse
	slotsInUse map[quota]int
}

// NewAuthenticator returns an Authenticator. It reads no file until a paired client calls.
func NewAuthenticator(options Options) *Authenticator {
	return &Authenticator{
		options:   options,
		ownerHash: HashToken(options.OwnerToken),
		policyFile: newReloadingFile(options.PolicyPath, func(path string, data []byte) (clientPolicy, error) {
			if err := checkOutsideParents(options.AllowedParents, append([]string{options.StateDir, path}, options.ProtectedPaths...)); err != nil {
				return clientPolicy{}, err
			}
			return parsePolicy(path, data, options.AllowedParents)
		}),
		pairingFile: newReloadingFile(filepath.Join(options.StateDir, "pairings.json"), parsePairings),
		slotsInUse:  map[quota]int{},
	}
}

// ErrUnknownToken means that the token is missing or identifies no client.
var ErrUnknownToken = errors.New("the token is missing or unknown")

// Authenticate returns the client that token identifies. For a client that is known
// but denied, it returns both the error and a Client with only ID set.
func (a *Authenticator) Authenticate(token string) (*Client, error) {
	if token == "" {
		return nil, ErrUnknownToken
	}
	hash := HashToken(token)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(a.ownerHash)) == 1 {
		return Owner(), nil
	}
	return a.findClient(hash)
}

// RefreshClient returns client with its current permissions, for a job that
// outlives the call that started it.
func (a *Authenticator) RefreshClient(client *Client) (*Client, error) {
	if client.IsOwner() {
		return client, nil
	}
	refreshed, err := a.findClient(client.tokenHash)
	if err == nil && refreshed.ID != client.ID {
		return nil, ErrUnknownToken
	}
	return refreshed, err
}

// findClient looks up a token hash in the pairings and then in the policy file. The
// cause of a file error is logged, not returned, so that clients do not see it.
func (a *Authenticator) findClient(hash string) (*Client, error) {
	pairings, err := a.loadPairings()
	if err != nil {
		return nil, newInvalidFileError("pairing")
	}
	clients, policyErr := a.policyFile.Load()
	client := clients.byHash[hash]
	pairing := pairings.findByHash(hash)
	switch {
	case pairing == nil && client != nil:
		return client, nil
	case pairing == nil && policyErr != nil && a.policyFile.WasRead():
		return nil, newInvalidFileError("policy") // the invalid file may contain this hash
	case pairing == nil:
		return nil, ErrUnknownToken
	}
	paired := &Client{ID: pairing.GetClient()}
	client = clients.byID[paired.ID]
	switch {
	case pairing.GetState() != stateApproved:
		return paired, api.Errorf(api.Unauthenticated, "the token of %s has been revoked", paired.ID).Next("Run `belay pair request` to request a new token.")
	case policyErr != nil:
		return paired, newInvalidFileError("policy")
	case client == nil:
		return paired, api.Errorf(api.PolicyDenied, "%s is paired, but the policy file has no entry for it", paired.ID).
			Next("Ask the owner to add the client to the policy file.")
	case client.tokenHash != "" && client.tokenHash != hash:
		return paired, api.Errorf(api.Unauthenticated, "the policy file binds %s to another token", paired.ID).Next("Ask the owner for the current token.")
	}
	*paired = *client
	paired.tokenHash = hash
	return paired, nil
}

func newInvalidFileError(file string) error {
	return api.Errorf(api.InvalidConfig, "the daemon's %s file is missing or invalid, so all paired clients are denied", file).
		Next("Ask the owner to correct the file; the daemon's log has the cause.")
}

// A quota is one limit of one client.
type quota struct{ client, setting string }

// AcquireCallSlot counts a call against the client's max_calls until release is called.
func (a *Authenticator) AcquireCallSlot(client *Client) (release func(), err error) {
	return a.acquireSlot(quota{client.ID, "max_calls"}, client.Limits.Calls)
}

// AcquireSessionSlot is AcquireCallSlot for a session's keepalive stream. The stream
// lasts as long as the session, so it counts against max_sessions instead.
func (a *Authenticator) AcquireSessionSlot(client *Client) (release func(), err error) {
	return a.acquireSlot(quota{client.ID, "max_sessions"}, client.Limits.Sessions)
}

func (a *Authenticator) acquireSlot(q quota, limit int) (release func(), err error) {
	if limit == 0 {
		return func() {}, nil
	}
	a.slotsMu.Lock()
	defer a.slotsMu.Unlock()
	if a.slotsInUse[q] >= limit {
		apiErr := api.Errorf(api.QuotaExceeded, "%s has reached its limit, %s = %d", q.client, q.setting, limit).
			Next("Retry when a call or session has ended.")
		apiErr.Retry = api.RetryTransient
		return nil, apiErr
	}
	a.slotsInUse[q]++
	return func() {
		a.slotsMu.Lock()
		defer a.slotsMu.Unlock()
		a.slotsInUse[q]--
		if a.slotsInUse[q] == 0 {
			delete(a.slotsInUse, q)
		}
	}, nil
}
