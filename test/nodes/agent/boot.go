//go:build linux

package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed containerd.toml kubelet.yaml pods.conflist
var configs embed.FS

const configDir = "/run/config"

// boot is the node's first process. SIGUSR1 stops the kubelet, and SIGUSR2 starts it afresh.
func boot(ctx context.Context) error {
	if os.Getpid() != 1 {
		return errors.New("boot changes mounts and addresses, so it runs only in a node's own namespaces")
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGUSR1, unix.SIGUSR2)
	// The lab closes the input once this process has its cgroups and its network interface.
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// Only this thread gets the cgroup namespace, so it starts every program.
	runtime.LockOSThread()
	if err := errors.Join(unix.Unshare(unix.CLONE_NEWCGROUP), unix.Sethostname([]byte(os.Getenv("NODE_NAME")))); err != nil {
		return err
	}
	for _, step := range []func() error{mountAll, writeConfigs, joinNetwork, startContainerd, servePlugins} {
		if err := step(); err != nil {
			return err
		}
	}
	go func() { log.Fatal(recordAcknowledgements(os.Getenv("LEDGERS"))) }()
	go reap()
	return superviseKubelet(ctx, signals)
}

func writeConfigs() error {
	files, err := configs.ReadDir(".")
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := configs.ReadFile(file.Name())
		if err := errors.Join(err, writeFile(filepath.Join(configDir, file.Name()), os.ExpandEnv(string(text)))); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o644))
}

func joinNetwork() error {
	return execute(os.ExpandEnv(`link set lo up
address add $NODE_IP/24 dev eth0
link set eth0 up
route add default via $GATEWAY
`), "ip", "-batch", "-")
}

func startContainerd() error {
	if _, err := start("containerd", "--config="+configDir+"/containerd.toml"); err != nil {
		return err
	}
	// ctr waits for a missing socket, but gives up on one that is not listened on yet.
	for began := time.Now(); time.Since(began) < 2*time.Minute; time.Sleep(50 * time.Millisecond) {
		if connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "/run/containerd/containerd.sock"}); err == nil {
			_ = connection.Close()
			break
		}
	}
	for _, image := range filepath.SplitList(os.Getenv("IMAGES")) {
		if err := execute("", "ctr", "--connect-timeout=2m", "--namespace=k8s.io", "images", "import", image); err != nil {
			return err
		}
	}
	// The attacher's pod mounts its program, so its image needs only the name.
	return execute("", "ctr", "--namespace=k8s.io", "images", "tag", "--force", "localhost/agent:lab", "localhost/csi-attacher:lab")
}

func superviseKubelet(ctx context.Context, signals <-chan os.Signal) (err error) {
	var kubelet *os.Process
	for order := os.Signal(unix.SIGUSR2); ; {
		if kubelet != nil {
			_ = kubelet.Kill()
			for kubelet.Signal(unix.Signal(0)) == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
		if order == unix.SIGUSR2 {
			kubelet, err = start("kubelet", "--config="+configDir+"/kubelet.yaml", "--kubeconfig="+os.Getenv("KUBECONFIG"),
				"--node-ip="+os.Getenv("NODE_IP"), "--node-labels="+os.Getenv("NODE_LABELS"), "--housekeeping-interval=1m", "--v=1")
			if err != nil {
				return err
			}
		}
		select {
		case order = <-signals:
		case <-ctx.Done():
			return nil
		}
	}
}

// start runs a daemon, with its log in /var/log.
func start(program string, args ...string) (*os.Process, error) {
	output, err := os.OpenFile("/var/log/"+program+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = output, output
	err = errors.Join(command.Start(), output.Close())
	return command.Process, err
}

func execute(input, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, output)
	}
	return nil
}

// reap collects the daemons and containerd's shims. It would take the status that execute waits for.
func reap() {
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); err != nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
}
