package setup

import "testing"

func TestPatchIsIdempotentAndReversible(t *testing.T) {
	var add, remove Patch
	add.Set("v", "env", "NAME")
	add.Append(map[string]any{"command": "belay"}, "hooks", "Stop")
	remove.Delete("env", "NAME")
	remove.DeleteElements(func(element []byte) bool { return string(element) == `{"command":"belay"}` }, "hooks", "Stop")
	for _, source := range []string{
		`{"a": 1}`,
		`{"env": {"OTHER": "x"}, "hooks": {"Stop": [1, 2]}}`,
		"{\r\n\t// comment\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\t\t\t{\"command\": \"own\"},\r\n\t\t],\r\n\t},\r\n}\r\n",
	} {
		added, err := add.Apply(source)
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := jsonc{}.decode(added)
		if env, _ := decoded["env"].(table); err != nil || env["NAME"] != "v" {
			t.Errorf("patched config = %q, error = %v; expected env.NAME to be set", added, err)
		}
		if again, err := add.Apply(added); again != added {
			t.Errorf("second Apply = %q, %v; expected %q", again, err, added)
		}
		if removed, err := remove.Apply(added); removed != source {
			t.Errorf("Apply of the removal = %q, %v; expected %q", removed, err, source)
		}
	}
	for _, source := range []string{`{"env": []}`, `{"hooks": {"Stop": {}}}`, `[]`} {
		if patched, err := add.Apply(source); err == nil {
			t.Errorf("Apply(%s) = %s, expected a type error", source, patched)
		}
	}
}

func TestDeleteElementsRetainsTheOthers(t *testing.T) {
	var patch Patch
	patch.DeleteElements(func(element []byte) bool { return string(element) == "0" }, "a")
	if actual, err := patch.Apply(`{"a": [0, 0, 1, 0, 2, 0]}`); actual != `{"a": [1, 2]}` {
		t.Errorf("Apply = %s, %v; expected the elements 1 and 2", actual, err)
	}
}
