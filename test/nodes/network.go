//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
)

// network is one cluster's 10.N.0.0/16. The bridge is 10.N.0.1, node I is 10.N.0.I with its pods in 10.N.I.0/24, and
// Services are in 10.N.255.0/24.
type network int

var networks atomic.Int32

func newNetwork() (network, error) {
	n := network(networks.Add(1))
	// A bridge would otherwise take its address from a port, and lose it with that node.
	return n, ip(
		fmt.Sprintf("link add %s address %s up type bridge", n.bridge(), n.mac(1)),
		fmt.Sprintf("address add %s/24 dev %s", n.address(0, 1), n.bridge()),
		fmt.Sprintf("address add %s/32 dev %s", n.apiServer(), n.bridge()))
}

func (n network) address(subnet, host int) string { return fmt.Sprintf("10.%d.%d.%d", n, subnet, host) }
func (n network) subnet(number int) string        { return n.address(number, 0) + "/24" }
func (n network) mac(host int) string             { return fmt.Sprintf("02:00:00:00:%02x:%02x", int(n), host) }
func (n network) bridge() string                  { return fmt.Sprint("bridge", n) }
func (n network) cable(host int) string           { return fmt.Sprintf("cable%d-%d", n, host) }

// apiServer is the address of the Service `kubernetes`.
func (n network) apiServer() string { return n.address(255, 1) }

// plug gives a process's network namespace an eth0, and the API server a route to its pods.
func (n network) plug(host, pid int) error {
	return ip(
		fmt.Sprintf("link add %s up master %s type veth peer name eth0 address %s netns %d", n.cable(host), n.bridge(), n.mac(host), pid),
		fmt.Sprintf("route replace %s via %s", n.subnet(host), n.address(0, host)))
}

// relay stands in for kube-proxy: it lets pods reach a server of the lab at a port of the Service `kubernetes`. Closing the listener ends it.
func (n network) relay(port, server string) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(n.apiServer(), port))
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(front, server)
		}
	}()
	return listener, nil
}

func forward(front net.Conn, address string) {
	defer func() { _ = front.Close() }()
	back, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(back, front)
		_ = back.Close()
	}()
	_, _ = io.Copy(front, back)
}

func ip(commands ...string) error {
	if os.Getenv(roleVariable) != roleIsolated || os.Getpid() != 1 {
		return errors.New("this would change the host's network: call nodes.Isolate first")
	}
	for _, command := range commands {
		if _, err := execute(context.Background(), "ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}
