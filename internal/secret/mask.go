package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"
)

// MinMaskedBytes is the length below which a text is likely to occur in a response by chance. Masking it there would
// corrupt the response.
const MinMaskedBytes = 8

// MaskLabel starts each mask, so that a model does not take it for the real text. It has MinMaskedBytes bytes.
const MaskLabel = "~masked~"

// FormatMask returns the text that replaces a secret of length bytes: MaskLabel, if it fits, and asterisks.
func FormatMask(length int) string {
	if length < len(MaskLabel) {
		return strings.Repeat("*", length)
	}
	return MaskLabel + strings.Repeat("*", length-len(MaskLabel))
}

// A Masker overwrites secrets with masks, which preserves the length of a response.
type Masker struct {
	patterns [][]byte
}

// NewMasker returns a Masker for secrets, as they are and in the encodings that servers apply when they echo a header.
func NewMasker(secrets []string) *Masker {
	var texts []string
	for _, secret := range secrets {
		quoted, _ := json.Marshal(secret) // a string always encodes
		inJSON := string(quoted[1 : len(quoted)-1])
		texts = append(texts, secret, inJSON, strings.ReplaceAll(inJSON, "/", `\/`), url.QueryEscape(secret), url.PathEscape(secret),
			strings.ReplaceAll(url.PathEscape(secret), "%2F", "/"), html.EscapeString(secret))
		// Base64 encodes groups of three bytes, so the encoding depends on the secret's offset in the encoded text.
		for offset := range min(3, len(secret)) {
			groups := []byte(secret[offset : offset+(len(secret)-offset)/3*3])
			if base64.StdEncoding.EncodedLen(len(groups)) >= MinMaskedBytes {
				texts = append(texts, base64.StdEncoding.EncodeToString(groups), base64.URLEncoding.EncodeToString(groups))
			}
		}
	}
	slices.Sort(texts)
	m := new(Masker)
	for _, text := range slices.Compact(texts) {
		if text != "" {
			m.patterns = append(m.patterns, []byte(text))
		}
	}
	return m
}

// MaskInto overwrites each byte of masked that is part of a secret in original. The two have the same length.
func (m *Masker) MaskInto(masked, original []byte) {
	for _, pattern := range m.patterns {
		for start := 0; ; start++ {
			index := bytes.Index(original[start:], pattern)
			if index < 0 {
				break
			}
			start += index
			copy(masked[start:], FormatMask(len(pattern)))
		}
	}
}

// MaskString returns text with its secrets overwritten.
func (m *Masker) MaskString(text string) string {
	masked := []byte(text)
	m.MaskInto(masked, []byte(text))
	return string(masked)
}

// measurePartialMatch returns the length of the longest suffix of data that is a proper prefix of a pattern.
func (m *Masker) measurePartialMatch(data []byte) (longest int) {
	for _, pattern := range m.patterns {
		for length := min(len(pattern)-1, len(data)); length > longest; length-- {
			if bytes.HasSuffix(data, pattern[:length]) {
				longest = length
			}
		}
	}
	return longest
}

// MatchesIgnoringCase reports whether text contains a secret in any letter case.
func (m *Masker) MatchesIgnoringCase(text string) bool {
	lowerText := []byte(strings.ToLower(text))
	return slices.ContainsFunc(m.patterns, func(pattern []byte) bool {
		return len(pattern) >= MinMaskedBytes && bytes.Contains(lowerText, bytes.ToLower(pattern))
	})
}

// Matches reports whether data contains a secret.
func (m *Masker) Matches(data []byte) bool {
	return slices.ContainsFunc(m.patterns, func(pattern []byte) bool { return bytes.Contains(data, pattern) })
}

// MatchesMask reports whether data contains the mask of a secret.
func (m *Masker) MatchesMask(data []byte) bool {
	return slices.ContainsFunc(m.patterns, func(pattern []byte) bool {
		return len(pattern) >= len(MaskLabel) && bytes.Contains(data, []byte(FormatMask(len(pattern))))
	})
}

// A StreamMasker masks a stream in which a secret can span chunks. The zero value is ready for use.
type StreamMasker struct {
	// original and masked are the end of the stream so far, if it could be the start of a secret.
	original, masked []byte
}

// Mask consumes chunk, and returns the masked bytes that no later chunk can affect. masker may be nil.
func (s *StreamMasker) Mask(masker *Masker, chunk []byte) []byte {
	if masker == nil && len(s.masked) == 0 {
		return chunk
	}
	s.original, s.masked = append(s.original, chunk...), append(s.masked, chunk...)
	if masker == nil {
		return s.Flush()
	}
	masker.MaskInto(s.masked, s.original)
	count := len(s.masked) - masker.measurePartialMatch(s.original)
	ready := s.masked[:count:count]
	s.original, s.masked = s.original[count:], s.masked[count:]
	return ready
}

// CountPending returns the number of consumed bytes that Mask has not returned.
func (s *StreamMasker) CountPending() int { return len(s.masked) }

// Flush returns those bytes, at the end of the stream.
func (s *StreamMasker) Flush() []byte {
	rest := s.masked
	*s = StreamMasker{}
	return rest
}
