// Package child runs programs that do not outlive their parent, and finds them ports.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Process is a running or finished program. Its output goes to a file.
type Process struct {
	// LogPath is the file with its standard output and error.
	LogPath string

	command *exec.Cmd
	done    chan struct{}
	err     error
}

// Start runs a program with exactly the environment given, so that it finds none of the user's credentials.
func Start(logPath string, env []string, program string, args ...string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &Process{LogPath: logPath, command: exec.CommandContext(context.Background(), program, args...), done: make(chan struct{})}
	p.command.Env = append([]string{"HOME=" + filepath.Dir(logPath)}, env...)
	p.command.Stdout, p.command.Stderr, p.command.SysProcAttr = log, log, tiedToParent()
	started := make(chan error)
	go func() {
		// Linux ties a child to the thread that started it, so that thread has to last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.command.Start()
		started <- err
		if err == nil {
			p.err = p.command.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	return p, nil
}

// PID is the process ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the process with no chance to clean up, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Terminate sends SIGTERM and returns what Wait does.
func (p *Process) Terminate(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	return p.Wait(ctx)
}

// Wait returns nil once the process has ended with status 0, and an *exec.ExitError if it ended otherwise.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", filepath.Base(p.command.Path), ctx.Err())
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Log is all that the process has written so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Tail is the last lines of the log.
func (p *Process) Tail(count int) string {
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
