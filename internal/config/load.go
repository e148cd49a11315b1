package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Load reads the config file at path, which need not exist, and applies the
// BELAY_* environment variables. An error names the invalid line or variable.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseConfig(path, data, os.Getenv)
}

// LoadForClient is Load for a client of the daemon, whose variables can only tighten the file's settings.
func LoadForClient(path string) (*Config, error) {
	c, err := LoadWithoutVariables(path)
	if err != nil {
		return nil, err
	}
	return c.withClientVariables(os.Getenv)
}

// LoadWithoutVariables is Load for the file alone.
func LoadWithoutVariables(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseConfig(path, data, func(string) string { return "" })
}

func (c *Config) withClientVariables(lookup func(variable string) string) (*Config, error) {
	requested := *c
	if err := requested.applyVariables(lookup); err != nil {
		return nil, err
	}
	return c.tighten(&requested), nil
}

// readFile treats a missing file as empty. A dangling symlink is an error,
// because its target may have contained stricter settings than the defaults.
func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, lstatErr := os.Lstat(path); lstatErr != nil {
			return nil, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	return data, nil
}

func parseConfig(file string, data []byte, lookup func(variable string) string) (*Config, error) {
	c := Default()
	if err := Decode(file, data, c); err != nil {
		return nil, err
	}
	if key, err := c.findInvalidSetting(); err != nil {
		return nil, fmt.Errorf("%s, line %d: %s: %w", file, findKeyLine(data, key), key, err)
	}
	if err := c.applyVariables(lookup); err != nil {
		return nil, err
	}
	return c, nil
}

// EncodeVariables returns this process's BELAY_* settings as a URL query. The daemon
// does not inherit its clients' environment, so they send this with each call.
func EncodeVariables() string {
	query := url.Values{}
	for key := range listSettings(reflect.ValueOf(Config{}), "") {
		if text := os.Getenv(getVariableName(key)); text != "" {
			query.Set(getVariableName(key), text)
		}
	}
	return query.Encode()
}

func (c *Config) applyVariables(lookup func(variable string) string) error {
	for key, field := range listSettings(reflect.ValueOf(c).Elem(), "") {
		if text := lookup(getVariableName(key)); text != "" {
			if err := setField(field, text); err != nil {
				return fmt.Errorf("%s: %w", getVariableName(key), err)
			}
		}
	}
	if key, err := c.findInvalidSetting(); err != nil {
		return fmt.Errorf("%s: %w", getVariableName(key), err)
	}
	return nil
}

func (c *Config) findInvalidSetting() (key string, err error) {
	errs := c.validateSettings()
	for _, key := range slices.Sorted(maps.Keys(errs)) {
		if errs[key] != nil {
			return key, errs[key]
		}
	}
	return "", nil
}

// Decode decodes the TOML in data into value, and rejects unknown keys. An error
// names file and the line.
func Decode(file string, data []byte, value any) error {
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(value)
	if err == nil {
		return nil
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &unknown.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("%s, line %d: unknown key %q", file, line, strings.Join(first.Key(), "."))
	}
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := decodeErr.Position()
		// Go field names are meaningless to the file's author.
		reason := regexp.MustCompile(`struct field \S+ of type`).ReplaceAllString(decodeErr.Error(), "a setting of type")
		// The parser reports the first byte of a multibyte character as if it were a character.
		if rest := bytes.Split(data, []byte("\n"))[line-1]; column <= len(rest) && rest[column-1] >= utf8.RuneSelf {
			character, _ := utf8.DecodeRune(rest[column-1:])
			reason = regexp.MustCompile(`U\+00[89A-F][0-9A-F]( '.')?`).ReplaceAllLiteralString(reason, fmt.Sprintf("%#U", character))
		}
		return fmt.Errorf("%s, line %d: %s", file, line, strings.TrimPrefix(reason, "toml: "))
	}
	return fmt.Errorf("%s: %w", file, err)
}

// findKeyLine returns the line that sets a dotted key or the inline table that contains it.
func findKeyLine(data []byte, key string) int {
	var parser unstable.Parser
	parser.Reset(data)
	table := ""
	for parser.NextExpression() {
		expression := parser.Expression()
		name, line := "", 0
		for parts := expression.Key(); parts.Next(); {
			name += strings.ToLower(string(parts.Node().Data)) + "."
			line = parser.Shape(parts.Node().Raw).Start.Line
		}
		if expression.Kind != unstable.KeyValue {
			table = name
			if expression.Kind == unstable.ArrayTable && name == key+"." {
				return line
			}
		} else if strings.HasPrefix(key+".", table+name) {
			return line
		}
	}
	return 0
}

// listSettings returns the fields of table and of its nested tables, by dotted key.
// It omits arrays of tables, which no variable can set.
func listSettings(table reflect.Value, prefix string) map[string]reflect.Value {
	found := map[string]reflect.Value{}
	for field, value := range table.Fields() {
		key := prefix + field.Tag.Get("toml")
		if value.Kind() == reflect.Struct {
			maps.Copy(found, listSettings(value, key+"."))
		} else if value.Kind() != reflect.Slice || value.Type().Elem().Kind() != reflect.Struct {
			found[key] = value
		}
	}
	return found
}

func getVariableName(key string) string {
	return "BELAY_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// setField parses text into field. List items are separated by commas.
func setField(field reflect.Value, text string) error {
	switch field.Kind() {
	case reflect.Slice:
		items := strings.Split(text, ",")
		field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
		for i, item := range items {
			if err := setField(field.Index(i), strings.TrimSpace(item)); err != nil {
				return err
			}
		}
	case reflect.Bool:
		value, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		field.SetBool(value)
	case reflect.Int, reflect.Int64:
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not an integer", text)
		}
		field.SetInt(value)
	default:
		field.SetString(text)
	}
	return nil
}
