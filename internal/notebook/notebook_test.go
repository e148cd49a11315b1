package notebook

import (
	"strings"
	"testing"

	"belay/api"
	"belay/internal/text"
)

const sample = `{
 "cells": [
  {
   "cell_type": "markdown",
   "source": "# Title"
  },
  {
   "cell_type": "code",
   "outputs": [
    {"output_type": "stream", "text": ["total\n"]},
    {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}},
    {"output_type": "error", "ename": "KeyError", "evalue": "'a'"}
   ],
   "source": [
    "x = \"a\"\n",
    "print(total)"
   ]
  }
 ],
 "nbformat": 4
}
`

func TestRenderNamesImages(t *testing.T) {
	n, err := Parse([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	const expected = "# %% cell 1 [markdown]\n# Title\n# %% cell 2 [code]\nx = \"a\"\nprint(total)\n" +
		"#> total\n#> [image/png, 6 bytes in the file]\n#> <Figure>\n#> KeyError: 'a'\n"
	if actual := string(n.Render()); actual != expected {
		t.Errorf("Render() = %q, expected %q", actual, expected)
	}
}

func TestEditChangesOnlyTheSource(t *testing.T) {
	for _, transform := range []func(string) string{
		func(s string) string { return s },
		func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
	} {
		for _, c := range []struct{ old, replacement, oldJSON, newJSON string }{
			{"Title", "<é>\n", `"# Title"`, `"# <é>\n"`},
			{"total", "sum", "(total)", "(sum)"},
			{"\"a\"\nprint", "'b'\ny\nlog", `\"a\"\n",` + "\n" + `    "print`, `'b'\n",` + "\n" + `    "y\n",` + "\n" + `    "log`},
		} {
			n, _ := Parse([]byte(transform(sample)))
			actual, count, err := n.Edit([]text.Edit{{Old: c.old, New: c.replacement}})
			if expected := transform(strings.Replace(sample, c.oldJSON, c.newJSON, 1)); err != nil || count != 1 || string(actual) != expected {
				t.Errorf("Edit of %q returned count %d, error %v and content:\n%s\nexpected 1 replacement and:\n%s", c.old, count, err, actual, expected)
			}
		}
	}
	n, _ := Parse([]byte(sample))
	if _, _, err := n.Edit([]text.Edit{{Old: "KeyError", New: "x"}}); api.CodeOf(err) != api.EditConflict {
		t.Errorf("Edit error for text in a cell output = %v, expected EDIT_CONFLICT", err)
	}
}

func FuzzEditKeepsTheNotebookValid(f *testing.F) {
	f.Add([]byte(sample), "# Title\n", "")
	f.Add([]byte(`{"cells":[{"source":[]},{"source":null},{"source":["a"]}]}`), "a", "\"\n")
	f.Fuzz(func(t *testing.T, data []byte, old, replacement string) {
		n, err := Parse(data)
		if err != nil {
			return
		}
		edited, _, err := n.Edit([]text.Edit{{Old: old, New: replacement}})
		if err != nil {
			return
		}
		if reparsed, err := Parse(edited); err != nil || len(reparsed.cells) != len(n.cells) {
			t.Errorf("the edit produced %q, with Parse error %v; expected a valid notebook with the same cell count", edited, err)
		}
	})
}
