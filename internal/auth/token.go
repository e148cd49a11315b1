package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

	"belay/api"
)

// NewToken returns a random token, with pin appended unless it is empty.
func NewToken(pin string) string {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // never fails
	token := api.TokenPrefix + hex.EncodeToString(secret[:])
	if pin != "" {
		token += "." + pin
	}
	return token
}

// HashToken returns the stored form of a token. Tokens are random, so a slow password
// hash would add no security.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
