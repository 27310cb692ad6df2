package child

import "syscall"

// tiedToParent has the kernel kill the child when the parent ends, however it ends.
// A process group of its own keeps Ctrl-C from it, so that the parent stops things in order.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
