package pathutil

import "testing"

func TestWithinComparesPathComponents(t *testing.T) {
	for _, test := range []struct {
		path, dir              string
		expected, expectedFold bool
	}{
		{"/a", "/a", true, true},
		{"/a/b", "/a", true, true},
		{"/a", "/", true, true},
		{"a/b", "a", true, true},
		{"/A/b", "/a", false, true},
		{"/ab", "/a", false, false},
		{"/a", "/a/b", false, false},
		{"/a", "", false, false},
		{"", "", false, false},
	} {
		if actual := Within(test.path, test.dir); actual != test.expected {
			t.Errorf("Within(%q, %q) = %t, expected %t", test.path, test.dir, actual, test.expected)
		}
		if actual := WithinFold(test.path, test.dir); actual != test.expectedFold {
			t.Errorf("WithinFold(%q, %q) = %t, expected %t", test.path, test.dir, actual, test.expectedFold)
		}
	}
}
