package certs

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// reapplyAfter bounds how long a deleted or edited Certificate goes unrestored.
const reapplyAfter = 10 * time.Minute

var errNoCertManager = errors.New("cert-manager is not installed: the API server does not serve certificates.cert-manager.io. Install it, or choose the mode self")

// certManagerSource asks for a Certificate and reads the Secret that cert-manager fills.
type certManagerSource struct {
	client    client.Client
	namespace string
	validity  time.Duration
	// issuer is nil for a self-signed Issuer of our own.
	issuer  *cmmeta.IssuerReference
	applied time.Time
}

func newCertManagerSource(mgr manager.Manager, options Options) (source, error) {
	issuer, err := parseIssuer(options.Issuer)
	if err != nil {
		return nil, err
	}
	kind := cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind)
	if _, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); meta.IsNoMatchError(err) {
		return nil, errNoCertManager
	} else if err != nil {
		return nil, fmt.Errorf("look for cert-manager: %w", err)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), cmapi.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	typed, err := client.New(mgr.GetConfig(), client.Options{Scheme: scheme, Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	return &certManagerSource{client: typed, namespace: options.Namespace, validity: options.Validity, issuer: issuer}, err
}

func parseIssuer(text string) (*cmmeta.IssuerReference, error) {
	if text == "" {
		return nil, nil
	}
	kindAndGroup, name, _ := strings.Cut(text, "/")
	kind, group, _ := strings.Cut(kindAndGroup, ".")
	builtIn := kind == cmapi.IssuerKind || kind == cmapi.ClusterIssuerKind
	if kind == "" || name == "" || strings.Contains(name, "/") || group == "" && !builtIn {
		return nil, fmt.Errorf("issuer %q: want Issuer/NAME, ClusterIssuer/NAME or KIND.GROUP/NAME", text)
	}
	return &cmmeta.IssuerReference{Kind: kind, Group: group, Name: name}, nil
}

func (s *certManagerSource) latest(ctx context.Context, wanted request) (*credential, error) {
	secret := &corev1.Secret{}
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: issuedSecretName}, secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read Secret %s: %w", issuedSecretName, err)
	}
	pair, unusable := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if unusable != nil || time.Since(s.applied) > reapplyAfter {
		certificate, err := s.ask(ctx, wanted)
		if err != nil {
			return nil, err
		}
		s.applied = time.Now()
		if unusable != nil {
			return nil, fmt.Errorf("cert-manager has not issued Certificate %s/%s: %s", s.namespace, serviceName, whyNotIssued(certificate))
		}
	}
	return &credential{pair: pair}, nil
}

func (s *certManagerSource) ask(ctx context.Context, wanted request) (*cmapi.Certificate, error) {
	object := metav1.ObjectMeta{Namespace: s.namespace, Name: serviceName, OwnerReferences: wanted.owners}
	issuer := s.issuer
	if issuer == nil {
		issuer = &cmmeta.IssuerReference{Kind: cmapi.IssuerKind, Name: serviceName}
		selfSigned := cmapi.IssuerSpec{IssuerConfig: cmapi.IssuerConfig{SelfSigned: &cmapi.SelfSignedIssuer{}}}
		if err := s.apply(ctx, cmapi.IssuerKind, &cmapi.Issuer{ObjectMeta: object, Spec: selfSigned}); err != nil {
			return nil, err
		}
	}
	certificate := &cmapi.Certificate{ObjectMeta: object, Spec: cmapi.CertificateSpec{
		SecretName: issuedSecretName,
		IssuerRef:  *issuer,
		// A self-signed certificate without a subject would have no issuer name, which X.509 forbids.
		Subject:    &cmapi.X509Subject{Organizations: []string{"Unmoor"}},
		Duration:   &metav1.Duration{Duration: s.validity},
		Usages:     []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageServerAuth},
		PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.ECDSAKeyAlgorithm, RotationPolicy: cmapi.RotationPolicyAlways},
	}}
	for _, host := range wanted.hosts {
		if net.ParseIP(host) != nil {
			certificate.Spec.IPAddresses = append(certificate.Spec.IPAddresses, host)
		} else {
			certificate.Spec.DNSNames = append(certificate.Spec.DNSNames, host)
		}
	}
	return certificate, s.apply(ctx, cmapi.CertificateKind, certificate)
}

func (s *certManagerSource) apply(ctx context.Context, kind string, object client.Object) error {
	object.GetObjectKind().SetGroupVersionKind(cmapi.SchemeGroupVersion.WithKind(kind))
	body, err := json.Marshal(object)
	if err == nil {
		err = s.client.Patch(ctx, object, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(fieldOwner), client.ForceOwnership)
	}
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", kind, object.GetName(), err)
	}
	return nil
}

func whyNotIssued(certificate *cmapi.Certificate) string {
	for _, condition := range certificate.Status.Conditions {
		if condition.Type == cmapi.CertificateConditionReady {
			return condition.Message
		}
	}
	return "it has no status yet; check that cert-manager is running"
}
