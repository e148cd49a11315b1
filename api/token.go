package api

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// TokenPrefix starts every token that belay generates, so that a leaked one can be detected. A
// secret in hex follows, then optionally a dot and the [Pin] of the daemon's certificate.
const TokenPrefix = "belay_"

// The headers with which an unpaired client describes itself. They are unverified labels for the
// owner.
const (
	HeaderClientName         = "belay-client-name"
	HeaderClientKind         = "belay-client-kind"
	HeaderClientMAC          = "belay-client-mac"
	HeaderHardwareID         = "belay-hardware-id"
	HeaderBrowserFingerprint = "belay-browser-fingerprint"
)

// HeaderEvidence, set to "true" on a request, stores the response as evidence. HeaderEvidenceID,
// on a response, confirms that.
const (
	HeaderEvidence   = "belay-evidence"
	HeaderEvidenceID = "belay-evidence-id"
)

// Pin identifies a certificate by the SHA-256 of its SubjectPublicKeyInfo, so it stays valid when
// the certificate is renewed with the same key.
func Pin(subjectPublicKeyInfo []byte) string {
	sum := sha256.Sum256(subjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// PinOf returns the pin in token, or "". The owner delivers the token out of band, so it cannot be
// modified on the network.
func PinOf(token string) string {
	if !strings.HasPrefix(token, TokenPrefix) {
		return ""
	}
	_, pin, _ := strings.Cut(token, ".")
	return pin
}
