package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// credential is a key pair with the authorities that vouch for it.
type credential struct {
	pair tls.Certificate
	// authorities is empty where the caBundle is somebody else's to write.
	authorities bundle
}

func (c *credential) same(other *credential) bool {
	return other != nil && slices.EqualFunc(c.pair.Certificate, other.pair.Certificate, bytes.Equal) && c.authorities.equal(other.authorities)
}

// bundle is a list of trusted certificates.
type bundle []*x509.Certificate

// parseBundle skips what is not a certificate, as the API server does.
func parseBundle(text []byte) bundle {
	var parsed bundle
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			parsed = append(parsed, certificate)
		}
	}
	return parsed
}

func (b bundle) encode() []byte {
	text, _ := certutil.EncodeCertificates(b...) // It writes to memory.
	return text
}

func (b bundle) equal(other bundle) bool {
	return slices.EqualFunc(b, other, (*x509.Certificate).Equal)
}

func (b bundle) holds(certificate *x509.Certificate) bool {
	return slices.ContainsFunc(b, certificate.Equal)
}

// with appends what is missing and reorders nothing, so that replicas agree on the result.
func (b bundle) with(more bundle) bundle {
	joined := slices.Clone(b)
	for _, certificate := range more {
		if !joined.holds(certificate) {
			joined = append(joined, certificate)
		}
	}
	return joined
}

func (b bundle) trusts(c *credential, now time.Time) bool {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, root := range b {
		options.Roots.AddCert(root)
	}
	for _, raw := range c.pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(raw); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	_, err := c.pair.Leaf.Verify(options)
	return err == nil
}

type timing struct {
	poll time.Duration
	// settle is how long every API server is given to see a new caBundle.
	settle time.Duration
	// overlap is how long every replica is given to move to a new certificate. It covers the
	// kubelet's delay in updating a mounted Secret, and a rolling update between modes.
	overlap time.Duration
}

// timingFor fits a whole rotation into the last third of a certificate's life.
func timingFor(validity time.Duration) timing {
	poll := min(5*time.Second, validity/30)
	return timing{poll: poll, settle: 2 * poll, overlap: min(5*time.Minute, validity/4)}
}

// rotation is one replica's part in changing certificates without a failed request: the new
// authority joins the caBundle, then the new certificate is served, then the old authority leaves.
// Replicas do not talk to each other. Each waits for the caBundle to have stood still.
type rotation struct {
	timing
	serving   *credential
	published bundle
	// changed is when this replica first saw published.
	changed time.Time
}

// observe records the caBundle that the API server holds.
func (r *rotation) observe(published bundle, now time.Time) {
	if r.changed.IsZero() || !published.equal(r.published) {
		r.published, r.changed = published, now
	}
}

// wanted returns what the caBundle should be.
func (r *rotation) wanted(latest *credential, now time.Time) bundle {
	needed := latest.authorities
	if r.serving != nil {
		needed = r.serving.authorities.with(needed)
	}
	wanted := r.published.with(needed)
	if len(wanted) > len(r.published) || !latest.same(r.serving) || now.Sub(r.changed) < r.overlap {
		return wanted
	}
	return slices.DeleteFunc(wanted, func(authority *x509.Certificate) bool { return !needed.holds(authority) })
}

// advance moves to the latest certificate once it is trusted, or if nothing is lost by that.
func (r *rotation) advance(latest *credential, now time.Time) (moved bool) {
	if latest.same(r.serving) {
		return false
	}
	settled := now.Sub(r.changed) >= r.settle && r.published.trusts(latest, now)
	if r.serving != nil && r.published.trusts(r.serving, now) && !settled {
		return false
	}
	r.serving = latest
	return true
}
