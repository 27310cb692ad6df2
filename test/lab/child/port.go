package child

import (
	"errors"
	"math/rand/v2"
	"net"
	"sync"
)

// These lie below the ports that kernels give to outgoing connections, so none is taken by chance.
const firstPort, lastPort = 15000, 29999

// Ports hands out loopback TCP ports that no other Ports, in any process, will give out until Release.
type Ports struct {
	mutex sync.Mutex
	// locks are UDP sockets with the same numbers: locks that the kernel drops when the process ends.
	locks []*net.UDPConn
}

// Take reserves count free ports.
func (p *Ports) Take(count int) ([]int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var ports []int
	for try := 0; len(ports) < count; try++ {
		if try > lastPort-firstPort {
			return nil, errors.New("no free port on 127.0.0.1")
		}
		if port := firstPort + rand.IntN(lastPort-firstPort+1); p.reserve(port) {
			ports = append(ports, port)
		}
	}
	return ports, nil
}

func (p *Ports) reserve(port int) bool {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return false
	}
	p.locks = append(p.locks, lock)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback, Port: port})
	return err == nil && listener.Close() == nil
}

// Release gives every port back.
func (p *Ports) Release() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, lock := range p.locks {
		_ = lock.Close()
	}
	p.locks = nil
}
