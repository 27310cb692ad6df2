// Package certs provides the webhook's serving certificate and keeps the API server trusting it.
// It does not use cert-controller, which replaces the caBundle in one step and lists every Secret in the namespace.
package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Mode says where the certificate comes from.
type Mode string

const (
	// Self issues a certificate, which the replicas share through a Secret.
	Self Mode = "self"
	// CertManager asks cert-manager for one, and leaves the caBundle to its injector.
	CertManager Mode = "cert-manager"
	// Files reads tls.crt and tls.key, and publishes ca.crt if there is one.
	Files Mode = "files"
)

// The names that the chart's rights are limited to.
const (
	configurationName = "unmoor"
	serviceName       = "unmoor-webhook"
	selfSecretName    = "unmoor-webhook-tls"
	// cert-manager has a Secret of its own, so that the two modes never write the same one.
	issuedSecretName = "unmoor-webhook-issued"

	fieldOwner = "unmoor"
)

// Options configures Setup.
type Options struct {
	Mode Mode
	// Namespace holds the webhook's Service and the Secret.
	Namespace string
	// Validity is the life of a certificate from Self or CertManager.
	Validity time.Duration
	// Issuer is CertManager's, as KIND[.GROUP]/NAME. Empty makes a self-signed one.
	Issuer string
	// Dir is where Files reads.
	Dir string
}

// Setup keeps a certificate current on every replica, and the manager unready until there is one.
// It returns the GetCertificate of the webhook server's TLS configuration.
func Setup(mgr manager.Manager, options Options) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	source, err := newSource(mgr, options)
	if err != nil {
		return nil, err
	}
	rotator := &rotator{
		client: mgr.GetClient(), source: source, namespace: options.Namespace,
		rotation: rotation{timing: timingFor(options.Validity)},
		log:      mgr.GetLogger().WithName("certs"),
	}
	return rotator.certificate, errors.Join(
		metrics.Registry.Register(expiry),
		mgr.Add(rotator),
		mgr.AddReadyzCheck("certificate", func(*http.Request) error {
			_, err := rotator.certificate(nil)
			return err
		}),
	)
}

func newSource(mgr manager.Manager, options Options) (source, error) {
	switch options.Mode {
	case Self:
		return &selfSource{client: mgr.GetClient(), namespace: options.Namespace, validity: options.Validity}, nil
	case CertManager:
		return newCertManagerSource(mgr, options)
	case Files:
		files := fileSource{dir: options.Dir}
		_, err := files.read()
		return files, err
	default:
		return nil, fmt.Errorf("mode %q: want %s, %s or %s", options.Mode, Self, CertManager, Files)
	}
}
