package auth

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/disk"
)

// The states of a pairing.
const (
	statePending  = "pending"
	stateApproved = "approved"
	stateRevoked  = "revoked"
)

const pairingVersion = 1

// pairingFile contains the approved and revoked pairings. Only the daemon writes it.
type pairingFile struct {
	Version  int            `json:"version"`
	Pairings []*api.Pairing `json:"pairings"`
}

func parsePairings(path string, data []byte) (file pairingFile, err error) {
	if err := json.Unmarshal(data, &file); err != nil {
		return pairingFile{}, fmt.Errorf("%s: %w", path, err)
	}
	if file.Version != pairingVersion {
		return pairingFile{}, fmt.Errorf("%s has version %d, and this belay reads version %d", path, file.Version, pairingVersion)
	}
	return file, nil
}

func (f pairingFile) findByHash(hash string) *api.Pairing {
	if i := slices.IndexFunc(f.Pairings, func(p *api.Pairing) bool { return p.GetTokenSha256() == hash }); i >= 0 {
		return f.Pairings[i]
	}
	return nil
}

func (f pairingFile) isApproved(client string) bool {
	return slices.ContainsFunc(f.Pairings, func(p *api.Pairing) bool { return p.GetClient() == client && p.GetState() == stateApproved })
}

func (a *Authenticator) loadPairings() (pairingFile, error) {
	file, err := a.pairingFile.Load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return file, api.Errorf(api.CorruptState, "%v", err)
	}
	return file, nil
}

func (a *Authenticator) savePairingsLocked(pairings []*api.Pairing) error {
	data, err := json.MarshalIndent(pairingFile{pairingVersion, pairings}, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(a.pairingFile.Paths[0], append(data, '\n'), 0o600)
}

// RequestPairing adds a pending request for an unknown client and returns its ID.
// Requests with the same declared fields and peer are deduplicated.
func (a *Authenticator) RequestPairing(declared *api.Pairing) (id string, isNew bool) {
	return a.pending.add(declared)
}

// PendingCount returns the number of pending pairing requests.
func (a *Authenticator) PendingCount() int { return len(a.pending.list()) }

// ListPairings returns the pending requests, followed by the approved and revoked pairings.
func (a *Authenticator) ListPairings() ([]*api.Pairing, error) {
	pending := a.pending.list()
	file, err := a.loadPairings()
	// A request that is being approved is briefly in both.
	pending = slices.DeleteFunc(pending, func(p *api.Pairing) bool { return findByID(file.Pairings, p.GetId()) != nil })
	return append(pending, file.Pairings...), err
}

func findByID(pairings []*api.Pairing, id string) *api.Pairing {
	if i := slices.IndexFunc(pairings, func(p *api.Pairing) bool { return p.GetId() == id }); i >= 0 {
		return pairings[i]
	}
	return nil
}

// ApprovePairing creates the token of a pending client. If client is empty, the client
// ID is the request's id: the declared name could impersonate another client.
func (a *Authenticator) ApprovePairing(id, client string) (*api.ApprovePairingResponse, error) {
	a.writeMu.Lock()
	defer a.writeMu.Unlock()
	request := findByID(a.pending.list(), id)
	if request == nil {
		return nil, api.Errorf(api.NotFound, "no pairing request %q is pending", id).Next("Run `belay pair list`.")
	}
	client = cmp.Or(client, id)
	if err := checkID(client); err != nil {
		return nil, api.Errorf(api.InvalidArgument, "client %q: %v", client, err)
	}
	file, err := a.loadPairings()
	if err != nil {
		return nil, err
	}
	if file.isApproved(client) {
		return nil, api.Errorf(api.AlreadyExists, "%s already has a token", client).Next("Choose another id, or first run `belay pair revoke %s`.", client)
	}
	clients, _ := a.policyFile.Load() // the owner may create or correct the file later
	if entry := clients.byID[client]; entry != nil && entry.tokenHash != "" {
		return nil, api.Errorf(api.AlreadyExists, "the policy file binds %s to a token_sha256, so a new token would not work", client).
			Next("Choose another id, or first remove that line from %s.", a.options.PolicyPath)
	}
	token := NewToken(a.options.Pin)
	pairing := withState(request, stateApproved)
	pairing.Client, pairing.TokenSha256 = client, HashToken(token)
	if err := a.savePairingsLocked(append(slices.Clip(file.Pairings), pairing)); err != nil {
		return nil, err
	}
	a.pending.remove(request)
	return &api.ApprovePairingResponse{Client: client, Token: token, TokenSha256: pairing.GetTokenSha256(), Policy: api.EncodePath(a.options.PolicyPath)}, nil
}

func withState(pairing *api.Pairing, state string) *api.Pairing {
	pairing = proto.CloneOf(pairing)
	pairing.State, pairing.TimeMs = state, time.Now().UnixMilli()
	return pairing
}

// RevokePairing deletes a pending request, or permanently revokes a client's token,
// even if the policy file contains its hash.
func (a *Authenticator) RevokePairing(id string) (*api.Pairing, error) {
	a.writeMu.Lock()
	defer a.writeMu.Unlock()
	if request := findByID(a.pending.list(), id); request != nil {
		a.pending.remove(request)
		return withState(request, stateRevoked), nil
	}
	file, err := a.loadPairings()
	if err != nil {
		return nil, err
	}
	var result *api.Pairing
	pairings := slices.Clone(file.Pairings)
	clients, _ := a.policyFile.Load() // an invalid policy file must not prevent revocation
	if entry := clients.byID[id]; entry != nil && entry.tokenHash != "" && file.findByHash(entry.tokenHash) == nil {
		result = withState(&api.Pairing{Id: api.NewID(), Client: id, TokenSha256: entry.tokenHash}, stateRevoked)
		pairings = append(pairings, result)
	}
	for i, pairing := range pairings {
		if pairing.GetState() == stateApproved && (pairing.GetClient() == id || pairing.GetId() == id) {
			result = withState(pairing, stateRevoked)
			pairings[i] = result
		}
	}
	if result == nil {
		return nil, api.Errorf(api.NotFound, "%q is neither a client with a token nor a pending request", id).Next("Run `belay pair list`.")
	}
	return result, a.savePairingsLocked(pairings)
}
