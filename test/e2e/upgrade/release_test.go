package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/binaries"
)

// The releases that users may upgrade from.
const (
	oldestRelease = "1ce976060ee5c8dc763395c90de7260ecff624c5"
	latestRelease = binaries.LatestRelease
)

// buildRelease returns the released commit's binary and its install.yaml.
func buildRelease(t *testing.T, releasedCommit string) (program string, manifest []byte) {
	t.Helper()
	root, err := binaries.Root()
	lab.Must(t, err)
	run := func(dir string, words ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), words[0], words[1:]...)
		command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", words, err, output)
		}
	}
	if err := exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", releasedCommit).Run(); err != nil {
		t.Fatalf("this test builds the released commit %s, which git does not find in %s (%v). "+
			"It needs a clone with the whole history: in a shallow one, run git fetch --unshallow", releasedCommit, root, err)
	}
	dir := t.TempDir()
	run(root, "git", "archive", "--output", filepath.Join(dir, "source.tar"), releasedCommit)
	run(dir, "tar", "-xf", "source.tar")
	// With -trimpath the build cache serves a new directory too.
	run(dir, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", "unmoor", "./cmd/unmoor")
	manifest, err = os.ReadFile(filepath.Join(dir, "manifests", "install.yaml"))
	lab.Must(t, err)
	return filepath.Join(dir, "unmoor"), manifest
}
