package lab

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
)

// service stands in for the webhook's Service: it passes each connection to a replica, or drops it if there is none.
type service struct {
	port int

	mutex    sync.Mutex
	replicas []*Unmoor
}

func startService(ctx context.Context) (*service, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s := &service{port: listener.Addr().(*net.TCPAddr).Port}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(ctx, connection)
		}
	}()
	return s, nil
}

// WebhookPort is the loopback port that leads to the replicas' webhooks.
func (l *Lab) WebhookPort() int { return l.webhook.port }

func (s *service) add(replica *Unmoor) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.replicas = append(s.replicas, replica)
}

func (s *service) shuffled() []*Unmoor {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.replicas = slices.DeleteFunc(s.replicas, (*Unmoor).Exited)
	rand.Shuffle(len(s.replicas), func(i, j int) { s.replicas[i], s.replicas[j] = s.replicas[j], s.replicas[i] })
	return slices.Clone(s.replicas)
}

func (s *service) forward(ctx context.Context, front net.Conn) {
	defer func() { _ = front.Close() }()
	for _, replica := range s.shuffled() {
		back, err := new(net.Dialer).DialContext(ctx, "tcp", replica.WebhookAddress)
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(back, front)
			_ = back.Close()
		}()
		_, _ = io.Copy(front, back)
		return
	}
}
