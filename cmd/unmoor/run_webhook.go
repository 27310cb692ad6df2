package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"unmoor.io/unmoor/certs"
	"unmoor.io/unmoor/webhook"
)

// webhookFlags set the webhook and its certificate.
type webhookFlags struct {
	address string
	certs   certs.Options
	// certificate is set by setupWebhook, before the server starts.
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
}

func (w *webhookFlags) addFlags(set *pflag.FlagSet) {
	set.StringVar(&w.address, "webhook-bind-address", ":9443", "Address of the admission webhook; 0 turns it off")
	set.StringVar((*string)(&w.certs.Mode), "certs", string(certs.Self), "Source of the webhook's certificate: self, cert-manager or files")
	set.DurationVar(&w.certs.Validity, "cert-validity", 90*24*time.Hour, "Life of a certificate from self or cert-manager. It is renewed after two thirds of that")
	set.StringVar(&w.certs.Issuer, "cert-issuer", "", "With --certs=cert-manager, your own issuer as KIND[.GROUP]/NAME. Without it, a self-signed Issuer")
	set.StringVar(&w.certs.Dir, "cert-dir", "", "With --certs=files, the directory of tls.crt, tls.key and, optionally, ca.crt")
}

func (w *webhookFlags) validate() error {
	o := w.certs
	return cmp.Or(
		check(o.Mode == certs.Self || o.Mode == certs.CertManager || o.Mode == certs.Files, "certs", o.Mode, "self, cert-manager or files"),
		check(o.Mode != certs.Files || o.Dir != "", "certs", o.Mode, "--cert-dir with it"),
		check(o.Dir == "" || o.Mode == certs.Files, "cert-dir", o.Dir, "--certs=files with it"),
		check(o.Issuer == "" || o.Mode == certs.CertManager, "cert-issuer", o.Issuer, "--certs=cert-manager with it"),
		check(o.Mode != certs.CertManager || o.Validity >= time.Hour, "cert-validity", o.Validity, "1h or more, which is cert-manager's minimum"),
		check(o.Validity >= time.Minute, "cert-validity", o.Validity, "1m or more"),
		checkAddress("webhook-bind-address", w.address),
	)
}

// server listens only if setupWebhook asks the manager for it.
func (w *webhookFlags) server() webhookserver.Server {
	host, port, _ := splitAddress(w.address)
	return webhookserver.NewServer(webhookserver.Options{
		Host: host,
		Port: port,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.MinVersion = tls.VersionTLS12
			// HTTP/2 would buffer the bodies of requests that wait for their turn.
			config.NextProtos = []string{"http/1.1"}
			config.GetCertificate = w.certificate
		}},
	})
}

func (f *runFlags) setupWebhook(p process) (err error) {
	if f.webhook.address == addressOff {
		return nil
	}
	options := f.webhook.certs
	options.Namespace = f.namespace
	if f.webhook.certificate, err = certs.Setup(p.manager, options); err != nil {
		return fmt.Errorf("--certs=%s: %w", options.Mode, err)
	}
	return webhook.Setup(p.manager, p.cache, p.recorder, f.repairSettings())
}
