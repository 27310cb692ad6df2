//go:build !linux

package child

import "syscall"

// tiedToParent leaves the child in the parent's process group, where Ctrl-C reaches it.
func tiedToParent() *syscall.SysProcAttr { return nil }
