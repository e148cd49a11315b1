package config

import (
	"net/url"
	"os"
	"reflect"
	"sync"

	"belay/api"
	"belay/internal/reload"
)

// maxOverrides bounds the size of Source.overrides.
const maxOverrides = 64

// A Source reloads the config file, so that an edit applies from the next call.
type Source struct {
	file reload.File[*Config]

	mu        sync.Mutex         // guards config and overrides
	config    *Config            // the last valid settings
	overrides map[string]*Config // config with each client's variables applied
}

// NewSource returns a Source for the config file at path.
func NewSource(path string) *Source {
	s := new(Source)
	s.file = reload.File[*Config]{Paths: []string{path}, Read: readFile, Parse: s.parse, TrustStat: true}
	return s
}

func (s *Source) parse(contents [][]byte) (*Config, error) {
	parsed, err := parseConfig(s.file.Paths[0], contents[0], os.Getenv)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !reflect.DeepEqual(parsed, s.config) {
		s.config, s.overrides = parsed, nil
	}
	return s.config, nil
}

// Current returns the current settings, usually at the cost of one stat. It
// returns the same pointer until a setting changes.
func (s *Source) Current() (*Config, error) {
	current, err := s.file.Load()
	if err != nil {
		return nil, newInvalidConfigError(err)
	}
	return current, nil
}

// WithVariables is Current with a client's variables, from EncodeVariables, applied where they tighten it.
func (s *Source) WithVariables(variables string) (*Config, error) {
	base, err := s.Current()
	if err != nil || variables == "" {
		return base, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if cached := s.overrides[variables]; cached != nil {
		return cached, nil
	}
	query, err := url.ParseQuery(variables)
	if err != nil {
		return nil, newInvalidConfigError(err)
	}
	overridden, err := s.config.withClientVariables(query.Get)
	if err != nil {
		return nil, newInvalidConfigError(err)
	}
	if s.overrides == nil || len(s.overrides) >= maxOverrides {
		s.overrides = map[string]*Config{}
	}
	s.overrides[variables] = overridden
	return overridden, nil
}

func newInvalidConfigError(err error) error { return api.Errorf(api.InvalidConfig, "%v", err) }
