// Package files_test tests the file tools: read, write, edit, patch, replace, batch, search and
// view_image.
package files_test

import "belay/internal/belaytest"

type Args = belaytest.Args
