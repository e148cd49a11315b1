package admin

import (
	"context"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/auth"
)

// PairingService implements the RPCs that pair network clients.
type PairingService struct {
	Authenticator *auth.Authenticator
}

// ListPairings lists the paired and pending clients.
func (s *PairingService) ListPairings(context.Context, *api.ListPairingsRequest) (*api.ListPairingsResponse, error) {
	pairings, err := s.Authenticator.ListPairings()
	return &api.ListPairingsResponse{Pairings: pairings}, err
}

// ApprovePairing creates the token of a pending client.
func (s *PairingService) ApprovePairing(ctx context.Context, req *api.ApprovePairingRequest) (*api.ApprovePairingResponse, error) {
	resp, err := s.Authenticator.ApprovePairing(req.GetId(), req.GetClient())
	if err == nil {
		audit.AddFlag(ctx, "paired="+resp.GetClient())
	}
	return resp, err
}

// RevokePairing revokes a client's token, or deletes a pending request.
func (s *PairingService) RevokePairing(_ context.Context, req *api.RevokePairingRequest) (*api.RevokePairingResponse, error) {
	pairing, err := s.Authenticator.RevokePairing(req.GetId())
	return &api.RevokePairingResponse{Pairing: pairing}, err
}
