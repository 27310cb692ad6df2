package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

const authorityFile = "ca.crt"

// fileSource reads a directory laid out like a mounted TLS Secret.
type fileSource struct{ dir string }

func (f fileSource) latest(context.Context, request) (*credential, error) { return f.read() }

func (f fileSource) read() (*credential, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(f.dir, corev1.TLSCertKey), filepath.Join(f.dir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("load tls.crt and tls.key from %s: %w", f.dir, err)
	}
	path := filepath.Join(f.dir, authorityFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	authorities := parseBundle(text)
	if len(text) > 0 && len(authorities) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return &credential{pair: pair, authorities: authorities}, nil
}
