package policy

import (
	"crypto/sha256"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const (
	// MaxAuthoredBytes is the size limit of an authored content.
	MaxAuthoredBytes = 1 << 20
	// maxAuthoredContents bounds the memory of a session. The oldest content is dropped first.
	maxAuthoredContents = 256
	// maxKnownWords bounds it too. When it is exceeded, all words are dropped.
	maxKnownWords = 4096
)

// AuthoredContents are the contents of .env files and key files that one session has supplied entirely, and which
// therefore disclose nothing to it. The zero value is empty, and a nil pointer stays so. It is safe for concurrent use.
type AuthoredContents struct {
	mu      sync.Mutex // guards the fields below
	digests [][sha256.Size]byte
	// words has the hashes of the words in those contents, and in other text that the session knows.
	words map[[sha256.Size]byte]bool
}

// Add records that the session has supplied content for the file at path. It ignores other kinds of file.
func (a *AuthoredContents) Add(path string, content []byte) {
	if a == nil || len(content) > MaxAuthoredBytes || !DependsOnContent(path) || a.Contains(path, content) {
		return
	}
	a.AddWords(string(content))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.digests = append(a.digests[max(0, len(a.digests)+1-maxAuthoredContents):], hashAuthored(path, content))
}

// AddWords records that the session knows text, such as a command line or a template.
func (a *AuthoredContents) AddWords(text string) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for word := range splitWords(text) {
		if a.words == nil || len(a.words) == maxKnownWords {
			a.words = map[[sha256.Size]byte]bool{}
		}
		a.words[sha256.Sum256([]byte(word))] = true
	}
}

// AddIfKnown is Add for a command's output, which counts only if the session knows each of its words. Any other word
// may be a secret that the command has downloaded, generated or restored from a stash.
func (a *AuthoredContents) AddIfKnown(path string, content []byte) {
	if a != nil && a.knowsAllWords(string(content)) {
		a.Add(path, content)
	}
}

func (a *AuthoredContents) knowsAllWords(text string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for word := range splitWords(text) {
		if !a.words[sha256.Sum256([]byte(word))] {
			return false
		}
	}
	return true
}

// splitWords yields the runs of letters and digits in text, in which the escape \n is a separator.
func splitWords(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(strings.ReplaceAll(text, `\n`, " "), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// IsDotenvTemplate reports whether path has a name such as .env.example or env.sample.
func IsDotenvTemplate(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(name, "env") && (strings.Contains(name, "example") || strings.Contains(name, "sample") || strings.Contains(name, "template"))
}

// Contains reports whether the session has supplied content, which the file at path has.
func (a *AuthoredContents) Contains(path string, content []byte) bool {
	digests := a.listDigests()
	return len(digests) > 0 && len(content) <= MaxAuthoredBytes && slices.Contains(digests, hashAuthored(path, content))
}

// hashAuthored binds the empty content to its path, because any file is empty for a moment while an editor saves it.
func hashAuthored(path string, content []byte) [sha256.Size]byte {
	if len(content) == 0 {
		return sha256.Sum256([]byte(path))
	}
	return sha256.Sum256(content)
}

// listDigests returns a slice whose elements Add never changes.
func (a *AuthoredContents) listDigests() [][sha256.Size]byte {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.digests
}

// isAuthored reports whether the current content of the file at path is in p.Authored.
func (p *Policy) isAuthored(path string) bool {
	if len(p.Authored.listDigests()) == 0 {
		return false
	}
	content, err := p.ReadFile(path, MaxAuthoredBytes)
	return err == nil && p.Authored.Contains(path, content)
}
