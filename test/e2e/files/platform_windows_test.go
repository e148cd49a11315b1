package files_test

import (
	"os"
	"testing"

	"belay/internal/belaytest"
)

func TestFileOpenInAnotherProcessIsEditableAfterClose(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "one")
	openFile, err := os.Open(f.Path("f")) // without FILE_SHARE_DELETE
	f.Must(err)
	defer openFile.Close()
	f.CallAssertUnchanged("edit", belaytest.EditArgs("one", "two")).AssertError("ACCESS_DENIED", "another program").AssertField("error.effect", "none")
	f.Must(openFile.Close())
	f.Call("edit", belaytest.EditArgs("one", "two")).AssertOK()
	f.AssertFileContent("f", "two")
}

func TestReadOnlyFileRejectsEditsAndIsRestoredReadOnly(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "one")
	f.Must(os.Chmod(f.Path("f"), 0o444))
	before := f.Digest(".")
	f.CallAssertUnchanged("edit", belaytest.EditArgs("one", "two")).AssertError("ACCESS_DENIED", "read-only")
	f.Call("batch", Args{"operations": []Args{{"op": "copy", "path": "f", "to": "new/g"}}}).AssertOK()
	f.CallAssertUnchanged("write", Args{"path": "new/g", "content": "two", "overwrite": true}).AssertError("ACCESS_DENIED", "read-only")
	f.Call("batch", Args{"operations": []Args{{"op": "remove", "path": "f"}}}).AssertOK()
	for range 2 {
		f.Call("undo", nil).AssertOK()
	}
	belaytest.AssertSameTree(t, before, f.Digest("."))
}
