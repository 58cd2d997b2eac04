//go:build !unix

package vfs

import "os"

// inheritOwner does nothing: a new file inherits the directory's access rules.
func inheritOwner(*os.Root, string) {}
