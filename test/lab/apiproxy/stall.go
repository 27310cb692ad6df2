package apiproxy

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

type stall struct {
	resource string
	// openedBefore, unless zero, spares later watches.
	openedBefore time.Time
	over         chan struct{}
}

// StallWatches silences every watch of a resource, open or yet to come, until resume is called.
// A stalled watch stays open and delivers nothing: no event, no bookmark, no end.
func (p *Proxy) StallWatches(resource string) (resume func()) {
	return p.addStall(&stall{resource: resource})
}

// StallOpenWatches is StallWatches for those open now, so that a client that reconnects recovers.
func (p *Proxy) StallOpenWatches(resource string) (resume func()) {
	return p.addStall(&stall{resource: resource, openedBefore: time.Now()})
}

func (p *Proxy) addStall(added *stall) func() {
	added.over = make(chan struct{})
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stalls = append(p.stalls, added)
	return sync.OnceFunc(func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.stalls = slices.DeleteFunc(p.stalls, func(other *stall) bool { return other == added })
		close(added.over)
	})
}

type watchBody struct {
	io.ReadCloser
	proxy   *Proxy
	request Request
	opened  time.Time
	ended   <-chan struct{}
}

// Read holds back what it has read for as long as the watch is stalled.
func (w *watchBody) Read(buffer []byte) (int, error) {
	count, err := w.ReadCloser.Read(buffer)
	for stall := w.stall(); stall != nil; stall = w.stall() {
		select {
		case <-stall.over:
		case <-w.ended:
			return 0, context.Canceled
		}
	}
	return count, err
}

func (w *watchBody) stall() *stall {
	w.proxy.mutex.Lock()
	defer w.proxy.mutex.Unlock()
	for _, stall := range w.proxy.stalls {
		if stall.resource == w.request.Resource && (stall.openedBefore.IsZero() || w.opened.Before(stall.openedBefore)) {
			return stall
		}
	}
	return nil
}
