package audit

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"belay/api"
	"belay/internal/disk"
)

const (
	payloadSuffix = ".blob"
	receiptSuffix = ".receipt.blob"
	evidenceBytes = 16
)

// NewEvidenceID returns an id that cannot be guessed, and sorts by time.
func NewEvidenceID() string {
	var id [evidenceBytes]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(id[6:]) // never fails
	return hex.EncodeToString(id[:])
}

// StoreEvidence durably stores an encoded response under record's evidence id, with record as its
// receipt. The payload is synced first, so a receipt always has a payload.
func (l *Log) StoreEvidence(record *api.AuditRecord, encoded []byte) error {
	if len(encoded) > MaxObjectBytes {
		return api.Errorf(api.OutputLimit, "the response exceeds the evidence limit of %d MiB", MaxObjectBytes>>20).Next("Request less data in one call.")
	}
	receipt, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := disk.MkdirAll(l.evidenceDir, 0o700); err != nil {
		return err
	}
	stem := filepath.Join(l.evidenceDir, record.GetEvidenceId())
	if err := createSynced(stem+payloadSuffix, encodeObjectHeader(len(encoded), encodingRaw), encoded); err != nil {
		return err
	}
	if err := createSynced(stem+receiptSuffix, encodeObjectHeader(len(receipt), encodingRaw), receipt); err != nil {
		return errors.Join(err, disk.Remove(stem+payloadSuffix))
	}
	return disk.SyncDir(l.evidenceDir)
}

// createSynced creates and syncs a file with the given parts. On failure it removes the file.
func createSynced(path string, parts ...[]byte) error {
	file, err := disk.Create(path, 0o600)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err == nil {
			_, err = file.Write(part)
		}
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, disk.Remove(path))
	}
	return nil
}

// ReadEvidence returns a stored response, verified against its receipt. If client is not empty, other
// clients' evidence is reported as not found.
func (l *Log) ReadEvidence(id, client string) (*api.GetEvidenceResponse, error) {
	missing := api.Errorf(api.NotFound, "there is no evidence %q", id).Next("Find the evidence_id with `belay audit query`.")
	if !isHex(id, 2*evidenceBytes) {
		return nil, missing
	}
	stored, err := l.decodeFile(l.evidenceDir, id+receiptSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	receipt := new(api.AuditRecord)
	if err := json.Unmarshal(stored, receipt); err != nil {
		return nil, newCorruptError(id+receiptSuffix, err)
	}
	if client != "" && receipt.GetClient() != client {
		return nil, missing
	}
	data, err := l.decodeFile(l.evidenceDir, id+payloadSuffix)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, newCorruptError(id+payloadSuffix, errors.New("the receipt exists, but the payload is missing"))
	case err != nil:
		return nil, err
	case computeHexHash(data) != receipt.GetReplySha256():
		return nil, newCorruptError(id+payloadSuffix, errors.New("the payload does not match its receipt"))
	}
	return &api.GetEvidenceResponse{Data: data, Receipt: receipt}, nil
}

// Decode returns the original bytes of the segment or object with this name.
func (l *Log) Decode(name string) ([]byte, error) {
	if name != filepath.Base(name) {
		return nil, api.Errorf(api.InvalidArgument, "%q is a path; pass only the file name", name)
	}
	if strings.HasSuffix(name, payloadSuffix) {
		return l.decodeFile(l.evidenceDir, name)
	}
	stored, err := l.newReader().readStored(segment{name: name})
	if err != nil {
		return nil, err
	}
	return l.decode(name, stored)
}

func (l *Log) decodeFile(dir, name string) ([]byte, error) {
	stored, _, err := disk.ReadFile(filepath.Join(dir, name), MaxFileBytes)
	if err != nil {
		return nil, err
	}
	return l.decode(name, stored)
}

func (l *Log) decode(name string, stored []byte) ([]byte, error) {
	l.compressor.touch(name)
	data, err := Decode(stored)
	if err != nil {
		return nil, newCorruptError(name, err)
	}
	return data, nil
}

func newCorruptError(name string, cause error) error {
	return api.Errorf(api.CorruptState, "%s is corrupt: %v", name, cause).Next("Restore the file from a backup of the state directory.")
}
