package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Duration is a duration in time.ParseDuration syntax, such as "90s" or "15m".
type Duration string

// Value parses d, which Load has validated.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}

func (d Duration) validate() error {
	if d.Value() <= 0 {
		return fmt.Errorf("%q is not a positive duration such as \"90s\" or \"15m\"", string(d))
	}
	return nil
}

func checkOptional(value string, check func(string) error) error {
	if value == "" {
		return nil
	}
	return check(value)
}

func checkEach[T any](values []T, check func(T) error) error {
	for _, value := range values {
		if err := check(value); err != nil {
			return err
		}
	}
	return nil
}

func newEnumCheck(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
		}
		return nil
	}
}

func newRangeCheck(low, high int) func(int) error {
	return func(value int) error {
		if value < low || value > high {
			return fmt.Errorf("%d is not between %d and %d", value, low, high)
		}
		return nil
	}
}

func checkNotEmpty(value string) error {
	if value == "" {
		return errors.New("an entry is empty")
	}
	return nil
}

func checkAbsolute(value string) error {
	if value != "~" && !strings.HasPrefix(value, "~/") && !filepath.IsAbs(value) {
		return fmt.Errorf("%q must be absolute or start with ~/", value)
	}
	return nil
}

// checkPattern rejects patterns that would silently match nothing, such as those with braces.
func checkPattern(value string) error {
	parts := strings.Split(filepath.ToSlash(value), "/")
	switch {
	case strings.Trim(value, "./") == "" || slices.Contains(parts, ".."):
		return fmt.Errorf("%q cannot match any file", value)
	case strings.HasPrefix(value, "!"):
		return fmt.Errorf("%q: put exceptions under the key except", value)
	case strings.ContainsAny(value, "{}"):
		return fmt.Errorf("%q: braces are not expanded; list each alternative", value)
	}
	for _, part := range parts {
		if _, err := path.Match(part, ""); err != nil {
			return fmt.Errorf("%q: %w", value, err)
		}
	}
	return nil
}

// CheckHost accepts a host name, *.domain or an address, each with an optional port.
func CheckHost(value string) error {
	name := value
	if host, port, err := net.SplitHostPort(value); err == nil {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return fmt.Errorf("%q is not a host such as example.com, *.example.com or example.com:8443", value)
		}
		name = host
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return nil
	}
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789-_"
	for label := range strings.SplitSeq(strings.TrimPrefix(strings.ToLower(name), "*."), ".") {
		if label == "" || strings.Trim(label, alphabet) != "" {
			return fmt.Errorf("%q is not a host such as example.com, *.example.com or example.com:8443", value)
		}
	}
	return nil
}

func (c Credential) validate() error {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
	switch {
	case c.Env == "" || strings.Trim(c.Env, alphabet) != "":
		return errors.New("env must be the name of a variable, such as GITHUB_TOKEN")
	case len(c.Hosts) == 0:
		return fmt.Errorf("%s: hosts must list at least one host", c.Env)
	case c.Command != nil && (len(c.Command) == 0 || c.Command[0] == ""):
		return fmt.Errorf("%s: command must start with a program", c.Env)
	}
	return checkEach(c.Hosts, CheckHost)
}
