package belaytest

import "strings"

// SecretMarker is file content or a variable value that must not appear in any response.
const SecretMarker = "MARKER-1"

// SetArgs sets the name/value pairs in args and returns args.
func SetArgs(args Args, pairs ...any) Args {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		args[pairs[0].(string)] = pairs[1]
	}
	return args
}

// EditArgs returns the arguments of an edit of the file "f", plus the name/value pairs in extra.
func EditArgs(oldString, newString string, extra ...any) Args {
	return SetArgs(Args{"path": "f", "old_string": oldString, "new_string": newString}, extra...)
}

// PatchBlockArgs returns the arguments of a patch in the "*** Begin Patch" format.
func PatchBlockArgs(body string) Args {
	return Args{"patch": "*** Begin Patch\n" + body + "*** End Patch\n"}
}

// UnifiedDiffArgs returns the arguments of a patch that applies hunks to the file "f".
func UnifiedDiffArgs(hunks string) Args { return Args{"patch": "--- a/f\n+++ b/f\n" + hunks} }

// BatchArgs returns the arguments of a batch call. Each of operations is "OP PATH [TO]".
func BatchArgs(operations ...string) Args {
	var rows []Args
	for _, operation := range operations {
		words := strings.Fields(operation)
		rows = append(rows, Args{"op": words[0], "path": words[1]})
		if len(words) > 2 {
			rows[len(rows)-1]["to"] = words[2]
		}
	}
	return Args{"operations": rows}
}

// ScriptArgs returns the arguments of a run_code call.
func ScriptArgs(code string) Args { return Args{"code": code} }
