// os.RemoveAll, which t.TempDir uses, makes a system call that Wine 8 does not implement. This
// enables the fallback that Go provides for its own tests.
package overlay

import _ "unsafe"

//go:linkname useDeleteFallback internal/syscall/windows.TestDeleteatFallback
var useDeleteFallback bool

func init() { useDeleteFallback = true }
