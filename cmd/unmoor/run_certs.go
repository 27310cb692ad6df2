package main

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"unmoor.io/unmoor/certs"
)

// certsPart gives the webhook server its certificate.
type certsPart struct{ options certs.Options }

func (c *certsPart) addFlags(set *pflag.FlagSet) {
	set.StringVar((*string)(&c.options.Mode), "certs", string(certs.Self), "Source of the webhook's certificate: self, cert-manager or files")
	set.DurationVar(&c.options.Validity, "cert-validity", 90*24*time.Hour, "Life of a certificate from self or cert-manager. It is renewed after two thirds")
	set.StringVar(&c.options.Issuer, "cert-issuer", "", "With --certs=cert-manager, your own issuer as KIND[.GROUP]/NAME. Without it, a self-signed Issuer")
	set.StringVar(&c.options.Dir, "cert-dir", "", "With --certs=files, the directory of tls.crt, tls.key and, optionally, ca.crt")
}

func (c *certsPart) validate(*runFlags) error {
	switch o := c.options; {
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
	return nil
}

func (c *certsPart) setup(p *process) (err error) {
	if !p.flags.servesWebhook() {
		return nil
	}
	c.options.Namespace = p.flags.namespace
	p.rights = append(p.rights, c.rights()...)
	if p.certificate, err = certs.Setup(p.manager, c.options); err != nil {
		return fmt.Errorf("--certs=%s: %w", c.options.Mode, err)
	}
	return nil
}

func (c *certsPart) rights() []right {
	namespace := c.options.Namespace
	configuration := right{group: "admissionregistration.k8s.io", resource: "mutatingwebhookconfigurations", name: "unmoor", verbs: []string{"get", "patch"}}
	switch c.options.Mode {
	case certs.Self:
		return []right{configuration, {resource: "secrets", namespace: namespace, name: "unmoor-webhook-tls", verbs: []string{"get", "create", "update", "patch"}}}
	case certs.CertManager:
		configuration.verbs = []string{"get"}
		apply := func(resource string) right {
			return right{group: "cert-manager.io", resource: resource, namespace: namespace, name: "unmoor-webhook", verbs: []string{"create", "patch"}}
		}
		rights := []right{configuration, apply("certificates"), {resource: "secrets", namespace: namespace, name: "unmoor-webhook-issued", verbs: []string{"get"}}}
		if c.options.Issuer == "" {
			rights = append(rights, apply("issuers"))
		}
		return rights
	default:
		return []right{configuration}
	}
}
