package main

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"unmoor.io/unmoor/certs"
	"unmoor.io/unmoor/webhook"
)

// webhookPart runs the webhook and keeps its certificate.
type webhookPart struct {
	common  *runFlags
	repairs *repairsPart

	address string
	certs   certs.Options
	// certificate is set by setup, before the server starts.
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
}

func (w *webhookPart) addFlags(set *pflag.FlagSet) {
	set.StringVar(&w.address, "webhook-bind-address", ":9443", "Address of the admission webhook; 0 turns it off")
	set.StringVar((*string)(&w.certs.Mode), "certs", string(certs.Self), "Source of the webhook's certificate: self, cert-manager or files")
	set.DurationVar(&w.certs.Validity, "cert-validity", 90*24*time.Hour, "Life of a certificate from self or cert-manager. It is renewed after two thirds")
	set.StringVar(&w.certs.Issuer, "cert-issuer", "", "With --certs=cert-manager, your own issuer as KIND[.GROUP]/NAME. Without it, a self-signed Issuer")
	set.StringVar(&w.certs.Dir, "cert-dir", "", "With --certs=files, the directory of tls.crt, tls.key and, optionally, ca.crt")
}

func (w *webhookPart) validate() error {
	switch o := w.certs; {
	case o.Mode != certs.Self && o.Mode != certs.CertManager && o.Mode != certs.Files:
		return fmt.Errorf("--certs=%s: want self, cert-manager or files", o.Mode)
	case o.Mode == certs.Files && o.Dir == "":
		return fmt.Errorf("--certs=%s: want --cert-dir with it", o.Mode)
	case o.Mode != certs.Files && o.Dir != "":
		return fmt.Errorf("--cert-dir=%s: want --certs=files with it", o.Dir)
	case o.Mode != certs.CertManager && o.Issuer != "":
		return fmt.Errorf("--cert-issuer=%s: want --certs=cert-manager with it", o.Issuer)
	case o.Mode == certs.CertManager && o.Validity < time.Hour:
		return fmt.Errorf("--cert-validity=%s: want 1h or more, which is cert-manager's minimum", o.Validity)
	case o.Validity < time.Minute:
		return fmt.Errorf("--cert-validity=%s: want 1m or more", o.Validity)
	}
	return checkAddress("webhook-bind-address", w.address)
}

func (w *webhookPart) features() features {
	uses := func(mode certs.Mode) bool { return w.address != addressOff && w.certs.Mode == mode }
	return features{
		"webhook":         w.address != addressOff,
		"selfCertificate": uses(certs.Self),
		"certManager":     uses(certs.CertManager),
		"ownIssuer":       uses(certs.CertManager) && w.certs.Issuer == "",
		"certFiles":       uses(certs.Files),
	}
}

// server listens only if setup asks the manager for it.
func (w *webhookPart) server() webhookserver.Server {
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

func (w *webhookPart) setup(p process) (err error) {
	if w.address == addressOff {
		return nil
	}
	options := w.certs
	options.Namespace = w.common.namespace
	if w.certificate, err = certs.Setup(p.manager, options); err != nil {
		return fmt.Errorf("--certs=%s: %w", options.Mode, err)
	}
	return webhook.Setup(p.manager, p.cache, p.recorder, w.repairs.settings())
}
