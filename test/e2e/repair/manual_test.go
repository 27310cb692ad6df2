package repair_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
)

// runDocumented runs the first shell block under a heading of the manual, as written.
func (r *rig) runDocumented(heading string, variables ...string) {
	r.Helper()
	page, err := os.ReadFile("../../../docs/troubleshooting.md")
	r.must(err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	_, block, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(block, "```")
	if !found {
		r.Fatalf("docs/troubleshooting.md has no commands under %q", heading)
	}
	r.shell(script, variables...)
}

// runAdvised runs the command that an Event ends with.
func (r *rig) runAdvised(event corev1.Event) {
	r.Helper()
	_, command, found := strings.Cut(event.Message, "Command: ")
	if !found {
		r.Fatalf("the Event has no command: %s", event.Message)
	}
	r.shell(command)
}

// shell runs a script as an administrator with kubectl.
func (r *rig) shell(script string, variables ...string) string {
	r.Helper()
	kubectl, err := binaries.Find("kubectl")
	r.must(err)
	ctx, cancel := context.WithTimeout(r.ctx, lab.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-euc", script)
	command.Dir = r.TempDir()
	command.Env = append(variables, "KUBECONFIG="+r.lab.Kubeconfig, "HOME="+r.lab.Dir, "PATH="+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		r.Fatalf("%v\n%s%s", err, output, &complaints)
	}
	return string(output)
}
