package agent

import (
	"slices"
	"strings"

	"belay/api"
)

// Arguments are a client's command-line arguments, without the program's name.
type Arguments []string

// Options returns the arguments before "--", after which a client parses no options.
func (a Arguments) Options() []string {
	if index := slices.Index(a, "--"); index >= 0 {
		return a[:index]
	}
	return a
}

// Has reports whether one of the options names is present, with or without a value.
func (a Arguments) Has(names ...string) bool {
	return slices.ContainsFunc(a.Options(), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return slices.Contains(names, name)
	})
}

// Values returns the value of each occurrence of the options names, which take one value each.
func (a Arguments) Values(names ...string) (values []string) {
	options := a.Options()
	for i, option := range options {
		name, value, isInline := strings.Cut(option, "=")
		switch {
		case slices.Contains(names, name) && isInline:
			values = append(values, value)
		case slices.Contains(names, name) && i+1 < len(options):
			values = append(values, options[i+1])
		case len(option) > 2 && slices.Contains(names, option[:2]): // as in -Cdir
			values = append(values, option[2:])
		}
	}
	return values
}

// Reject returns an error if an option is a key of reasons, whose values explain why it cannot be used with belay.
func (a Arguments) Reject(reasons map[string]string) error {
	for _, option := range a.Options() {
		if name, _, _ := strings.Cut(option, "="); reasons[name] != "" {
			return api.Errorf(api.InvalidArgument, "%s %s", name, reasons[name]).Next("Omit it, or run the client without belay.")
		}
	}
	return nil
}
