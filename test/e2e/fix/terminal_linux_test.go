package fix_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/csi"
)

func TestItAsksOnATerminal(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	volume := r.statefulSet("db", csi.ClassPinnedNFS)
	r.loseNode()
	r.awaitStuck("db")
	for _, answer := range []string{"\n", "no\n"} {
		if out, err := r.answer(answer); err == nil || !strings.Contains(out, "Go ahead? [y/N]") || len(r.writes()) > 0 {
			t.Fatalf("the answer %q gave %v and the writes %v:\n%s", answer, err, r.writes(), out)
		}
	}
	if out, err := r.answer("y\n"); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	r.wantMoved("db", volume)
}

// answer runs fix with a pseudo-terminal as its input.
func (r *rig) answer(typed string) (string, error) {
	r.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	r.must(err)
	defer func() { _ = keyboard.Close() }()
	r.must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	r.must(err)
	input, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	r.must(err)
	defer func() { _ = input.Close() }()
	_, err = keyboard.WriteString(typed)
	r.must(err)

	program, err := binaries.Unmoor()
	r.must(err)
	command := exec.CommandContext(r.Context(), program, r.fix("db-0", "--unpin", "--timeout=2m", "--kubeconfig="+r.kubeconfig)...)
	command.Stdin, command.Env = input, []string{}
	out, err := command.CombinedOutput()
	return string(out), err
}
