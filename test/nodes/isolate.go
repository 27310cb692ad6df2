//go:build linux

// Package nodes runs clusters whose nodes have a real kubelet and containerd, with Unmoor installed from its image. It needs root.
//
// A program calls Isolate first. From then on it runs in network, mount and PID namespaces of its own, with no route out.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"unmoor.io/unmoor/test/lab/binaries"
)

// The environment by which the program tells its copies what they are, and what it has prepared.
const (
	roleVariable   = "UNMOOR_NODES_ROLE"
	cgroupVariable = "UNMOOR_NODES_CGROUP"
	cniVariable    = "UNMOOR_NODES_CNI"
	outVariable    = "UNMOOR_NODES_OUT"

	roleIsolated, roleSweeper = "isolated", "sweeper"
)

// Isolate builds the images and runs the program again in new namespaces. It returns only in that copy, and otherwise
// exits with the copy's status. However either ends, the kernel removes the copy's processes, mounts, network and files.
func Isolate() {
	var err error
	switch os.Getenv(roleVariable) {
	case roleIsolated:
		if err = furnish(); err == nil {
			return
		}
	case roleSweeper:
		// Cgroups outlast their namespaces. The input ends once both the others have.
		_, _ = io.Copy(io.Discard, os.Stdin)
		err = cgroup(os.Getenv(cgroupVariable)).remove()
	default:
		err = runIsolated(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the lab of real nodes:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runIsolated(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("it needs root, to make namespaces and cgroups for its kubelets; run the same command with sudo")
	}
	env, err := prepare(ctx)
	if err != nil {
		return err
	}
	ended, running, err := os.Pipe()
	if err != nil {
		return err
	}
	// A session of its own keeps from the sweeper the signals that end the others.
	sweeper := copyAs(ctx, roleSweeper, env, syscall.SysProcAttr{Setsid: true})
	sweeper.Stdin = ended
	if err := sweeper.Start(); err != nil {
		return err
	}
	// Linux ties a child to the thread that started it.
	runtime.LockOSThread()
	isolated := copyAs(ctx, roleIsolated, env, syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID, Pdeathsig: unix.SIGKILL,
	})
	isolated.ExtraFiles = []*os.File{running}
	return errors.Join(isolated.Run(), running.Close(), sweeper.Wait())
}

func copyAs(ctx context.Context, role string, env []string, attributes syscall.SysProcAttr) *exec.Cmd {
	command := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	command.Env = append(append(os.Environ(), env...), roleVariable+"="+role)
	command.Stdout, command.Stderr, command.SysProcAttr = os.Stdout, os.Stderr, &attributes
	return command
}

// prepare does all that may need the network, and returns the copies' environment.
func prepare(ctx context.Context) ([]string, error) {
	programs, err := binaries.ProvideNodes(ctx, os.Stderr)
	if err != nil {
		return nil, err
	}
	root, err := binaries.Root()
	if err != nil {
		return nil, err
	}
	_, repository, err := readmeInstall()
	if err != nil {
		return nil, err
	}
	buildah, err := binaries.Find("buildah")
	if err != nil {
		return nil, err
	}
	out, path := filepath.Join(root, "bin", "nodes"), "PATH="+os.Getenv("PATH")+":"+filepath.Dir(buildah)
	if _, err := execute(ctx, "env", path, filepath.Join(root, "test", "nodes", "images.sh"), out, repository, binaries.LatestRelease); err != nil {
		return nil, err
	}
	return []string{
		"PATH=" + strings.Join(append(programs.Path, os.Getenv("PATH"), "/usr/sbin"), ":"), cniVariable + "=" + programs.CNI, outVariable + "=" + out,
		fmt.Sprint(cgroupVariable, "=unmoor-nodes-", os.Getpid()), "TMPDIR=/dev/shm",
	}, nil
}

// furnish makes the new namespaces usable.
func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set outside the lab's namespaces; unset it", roleVariable)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	return errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), unix.Mount("tmpfs", os.TempDir(), "tmpfs", 0, ""), ip("link set lo up"))
}

// built is the path of something in the directory of the images and the logs.
func built(path ...string) string {
	return filepath.Join(append([]string{os.Getenv(outVariable)}, path...)...)
}

// execute returns a program's output, which is in the error too.
func execute(ctx context.Context, program string, args ...string) (string, error) {
	return outputOf(exec.CommandContext(ctx, program, args...))
}

func outputOf(command *exec.Cmd) (string, error) {
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command.Args, " "), err, output)
	}
	return string(output), err
}
