// Package audit logs every call as a hash chain of JSON records, and stores the exact bytes of
// selected responses as evidence.
//
// The log is append-only. One process appends to a segment, and no segment is ever repaired.
// Compression changes a file's encoding, not the bytes that it decodes to.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"belay/api"
)

const recordVersion = 1

// The values of AuditRecord.Decision.
const (
	Allow = "allow"
	Deny  = "deny"
)

// A line ends with the hash of the bytes before hashField, so verification needs no canonical
// JSON.
const (
	hashField   = `,"hash":"`
	lineEnd     = "\"}\n"
	trailerSize = len(hashField) + 2*sha256.Size + len(lineEnd)
)

// A chainHead identifies a record, and through its hash the chain up to it. The zero head precedes the
// first record.
type chainHead struct {
	sequence int64
	hash     string
}

func (h chainHead) String() string {
	if h == (chainHead{}) {
		return ""
	}
	return fmt.Sprintf("%d:%s", h.sequence, h.hash)
}

func parseHead(s string) (chainHead, error) {
	if s == "" {
		return chainHead{}, nil
	}
	number, hash, _ := strings.Cut(s, ":")
	sequence, err := strconv.ParseInt(number, 10, 64)
	if err != nil || sequence < 1 || !isHex(hash, 2*sha256.Size) {
		return chainHead{}, api.Errorf(api.InvalidArgument, "%q is not a chain head, which has the form SEQUENCE:HASH", s).
			Next("Pass a head that `belay audit verify` printed.")
	}
	return chainHead{sequence, hash}, nil
}

// appendChained encodes record into line as the successor of previous, and returns the new head.
func appendChained(line *bytes.Buffer, record *api.AuditRecord, previous chainHead) (chainHead, error) {
	record.Version, record.Sequence = recordVersion, previous.sequence+1
	record.Previous, record.Hash = previous.hash, ""
	start := line.Len()
	encoder := json.NewEncoder(line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		return chainHead{}, err
	}
	line.Truncate(line.Len() - len("}\n"))
	record.Hash = computeHexHash(line.Bytes()[start:])
	line.WriteString(hashField)
	line.WriteString(record.GetHash())
	line.WriteString(lineEnd)
	return chainHead{record.GetSequence(), record.GetHash()}, nil
}

// parseRecord decodes line and verifies its hash.
func parseRecord(line []byte) (*api.AuditRecord, error) {
	body := line[:max(0, len(line)-trailerSize)]
	if string(line[len(body):]) != hashField+computeHexHash(body)+lineEnd {
		return nil, errors.New("a record does not match its hash")
	}
	record := new(api.AuditRecord)
	if err := json.Unmarshal(line, record); err != nil {
		return nil, fmt.Errorf("a record is not valid: %w", err)
	}
	if record.GetVersion() != recordVersion {
		return nil, fmt.Errorf("a record has version %d, and this belay reads version %d", record.GetVersion(), recordVersion)
	}
	return record, nil
}

func getHead(record *api.AuditRecord) chainHead {
	return chainHead{record.GetSequence(), record.GetHash()}
}

func computeHexHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func isHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}
