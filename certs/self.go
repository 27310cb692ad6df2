package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// clockSkew is how far the API server's or another replica's clock may be from ours.
const clockSkew = 5 * time.Minute

// selfSource keeps a self-signed certificate in a Secret. The certificate is its own authority and
// can sign nothing, so there is no CA key to protect.
type selfSource struct {
	client    client.Client
	namespace string
	validity  time.Duration
}

func (s *selfSource) latest(ctx context.Context, wanted request) (*credential, error) {
	secret, err := s.secret(ctx)
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", selfSecretName, err)
	}
	stored, err := openSelfSigned(secret)
	if err == nil && !needsRenewal(stored.pair.Leaf, wanted.hosts, s.validity, time.Now()) {
		return stored, nil
	}
	if secret.Data, err = issue(wanted.hosts, s.validity, time.Now()); err != nil {
		return nil, fmt.Errorf("issue a certificate: %w", err)
	}
	secret.OwnerReferences = wanted.owners
	// Of replicas that race, one update succeeds, and the others read its result next time.
	if err := s.client.Update(ctx, secret, client.FieldOwner(fieldOwner)); err != nil {
		return nil, fmt.Errorf("write Secret %s: %w", selfSecretName, err)
	}
	return openSelfSigned(secret)
}

// secret returns the Secret, empty if there was none.
func (s *selfSource) secret(ctx context.Context) (*corev1.Secret, error) {
	key := client.ObjectKey{Namespace: s.namespace, Name: selfSecretName}
	secret := &corev1.Secret{}
	if err := s.client.Get(ctx, key, secret); !apierrors.IsNotFound(err) {
		return secret, err
	}
	// RBAC can limit an apply to one name, which it cannot do for a plain create.
	empty := corev1apply.Secret(key.Name, key.Namespace).WithLabels(map[string]string{"app.kubernetes.io/name": "unmoor"})
	if err := s.client.Apply(ctx, empty, client.FieldOwner(fieldOwner)); err != nil {
		return nil, err
	}
	return secret, s.client.Get(ctx, key, secret)
}

func openSelfSigned(secret *corev1.Secret) (*credential, error) {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	return &credential{pair: pair, authorities: bundle{pair.Leaf}}, nil
}

// needsRenewal goes by the certificate's own life, so replicas with different settings do not take
// turns replacing it.
func needsRenewal(leaf *x509.Certificate, hosts []string, validity time.Duration, now time.Time) bool {
	life := leaf.NotAfter.Sub(leaf.NotBefore) - clockSkew
	return leaf.NotAfter.Sub(now) < life/3 || now.Before(leaf.NotBefore) || life > validity+time.Second ||
		slices.ContainsFunc(hosts, func(host string) bool { return leaf.VerifyHostname(host) != nil })
}

// issue returns the data of a Secret.
func issue(hosts []string, validity time.Duration, now time.Time) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: serviceName},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(validity),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, nil
}
