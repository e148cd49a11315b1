package claude

import (
	"testing"
	"time"
)

func TestSaveDuringASlowHookIsNotAFormatterChange(t *testing.T) {
	const before = "import b\nimport a\nf( 'x' )"
	for _, test := range []struct {
		after    string
		age      time.Duration
		expected bool
	}{
		{"import a\nimport b\n\nf(\"x\");\n", time.Minute, true},
		{"f('x')", maxExitDelay / 2, true},
		{before + "\nmine()", time.Second, false},
	} {
		if actual := isFormatterChange([]byte(before), []byte(test.after), test.age); actual != test.expected {
			t.Errorf("isFormatterChange of %q after %v = %t, expected %t", test.after, test.age, actual, test.expected)
		}
	}
}
