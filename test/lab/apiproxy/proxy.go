// Package apiproxy stands between a client and the lab's API server, records the requests and makes them go wrong.
package apiproxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Fault is what to do to a request. The zero value lets it pass.
type Fault struct {
	// Delay comes first.
	Delay time.Duration
	// Status answers with this HTTP error.
	Status int
	// Drop breaks the request off with no answer.
	Drop bool
}

// Hook sees every request, concurrently. Its functions may block, and may kill the client.
type Hook struct {
	// Before runs first. If its fault has a Status or Drop, the API server never sees the request.
	Before func(Request) Fault
	// After runs once the API server has acted and answered with status. A Status or Drop loses that answer.
	After func(request Request, status int) Fault
}

// Proxy forwards requests with the client's own credentials.
type Proxy struct {
	server   *httptest.Server
	upstream *http.Transport
	cancel   context.CancelFunc

	mutex    sync.Mutex
	hooks    []*Hook
	stalls   []*stall
	requests []Request
}

// Start serves on loopback with the API server's own self-signed certificate.
func Start(apiServer string, certificate tls.Certificate) (*Proxy, error) {
	target, err := url.Parse(apiServer)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	closed, cancel := context.WithCancel(context.Background())
	p := &Proxy{cancel: cancel, upstream: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 100}}
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite:       func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport:     faulty{p},
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(closed, cancel)()
		forward.ServeHTTP(writer, request.WithContext(ctx))
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	p.server.StartTLS()
	return p, nil
}

// URL is where clients connect.
func (p *Proxy) URL() string { return p.server.URL }

// BreakConnections cuts every open connection, watches included. New ones are accepted.
func (p *Proxy) BreakConnections() { p.server.CloseClientConnections() }

// Close ends the proxy.
func (p *Proxy) Close() {
	p.cancel()
	p.BreakConnections()
	p.server.Close()
	p.upstream.CloseIdleConnections()
}

// Add installs a hook until remove is called. Hooks run in the order added, until one fails the request.
func (p *Proxy) Add(hook Hook) (remove func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.hooks = append(p.hooks, &hook)
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.hooks = slices.DeleteFunc(p.hooks, func(other *Hook) bool { return other == &hook })
	}
}

// Requests returns every request so far, failed ones too, in order of arrival.
func (p *Proxy) Requests() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.requests)
}

func (p *Proxy) record(request Request) []*Hook {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	request.Body = nil
	p.requests = append(p.requests, request)
	return slices.Clone(p.hooks)
}

// faulty is the transport that runs the hooks.
type faulty struct{ *Proxy }

func (f faulty) RoundTrip(outgoing *http.Request) (*http.Response, error) {
	var body []byte
	if outgoing.Body != nil {
		var err error
		if body, err = io.ReadAll(outgoing.Body); err != nil {
			return nil, err
		}
		outgoing.Body = io.NopCloser(bytes.NewReader(body))
	}
	ctx, request := outgoing.Context(), parse(outgoing.Method, outgoing.URL, body)
	hooks := f.record(request)
	for _, hook := range hooks {
		if hook.Before == nil {
			continue
		}
		if failure, err := hook.Before(request).inflict(ctx, request); failure != nil || err != nil {
			return failure, err
		}
	}
	response, err := f.upstream.RoundTrip(outgoing)
	if err != nil {
		return nil, err
	}
	for _, hook := range hooks {
		if hook.After == nil {
			continue
		}
		if failure, err := hook.After(request, response.StatusCode).inflict(ctx, request); failure != nil || err != nil {
			_ = response.Body.Close()
			return failure, err
		}
	}
	if request.Verb == "watch" {
		response.Body = &watchBody{ReadCloser: response.Body, proxy: f.Proxy, request: request, opened: time.Now(), ended: ctx.Done()}
	}
	return response, nil
}

// inflict returns neither a response nor an error if the request goes on.
func (f Fault) inflict(ctx context.Context, request Request) (*http.Response, error) {
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if f.Drop {
		return nil, http.ErrAbortHandler
	}
	if f.Status == 0 {
		return nil, nil
	}
	status := apierrors.NewGenericServerResponse(f.Status, request.Verb, schema.GroupResource{Resource: request.Resource}, request.Name, "injected fault", 0, false).Status()
	status.Kind, status.APIVersion = "Status", "v1"
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: f.Status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}, nil
}
