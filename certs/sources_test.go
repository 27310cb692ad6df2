package certs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestStoredSecretOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/secret.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var secret corev1.Secret
	if err := yaml.UnmarshalStrict(text, &secret); err != nil {
		t.Fatal(err)
	}
	stored, err := openSelfSigned(&secret)
	if err != nil {
		t.Fatal(err)
	}
	if secret.Name != selfSecretName || needsRenewal(stored.pair.Leaf, hosts, 90*24*time.Hour, epoch) || !stored.authorities.trusts(stored, epoch) {
		t.Errorf("Secret %s would not be used as it is", secret.Name)
	}
}

func TestNeedsRenewal(t *testing.T) {
	leaf := issued(t, 3*time.Hour, epoch).pair.Leaf
	for name, c := range map[string]struct {
		age, validity time.Duration
		host          string
		want          bool
	}{
		"new":                        {0, 3 * time.Hour, hosts[0], false},
		"just under two thirds":      {119 * time.Minute, 3 * time.Hour, hosts[0], false},
		"just over two thirds":       {121 * time.Minute, 3 * time.Hour, hosts[0], true},
		"from a clock slightly fast": {-time.Minute, 3 * time.Hour, hosts[0], false},
		"not valid yet":              {-time.Hour, 3 * time.Hour, hosts[0], true},
		"shorter than asked":         {0, 100 * time.Hour, hosts[0], false},
		"longer than asked":          {0, time.Hour, hosts[0], true},
		"for another namespace":      {0, 3 * time.Hour, "unmoor-webhook.other.svc", true},
	} {
		if got := needsRenewal(leaf, []string{c.host}, c.validity, epoch.Add(c.age)); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

func TestCertificateCoversTheConfiguredHosts(t *testing.T) {
	wanted := requestFor(&admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{
		{ClientConfig: admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:9443/mutate-claim")}},
		{ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Name: serviceName, Namespace: "ops"}}},
	}}, "ops")
	if diff := cmp.Diff([]string{"127.0.0.1", "unmoor-webhook.ops.svc"}, wanted.hosts); diff != "" {
		t.Fatal(diff)
	}
	data, err := issue(wanted.hosts, time.Hour, epoch)
	if err != nil {
		t.Fatal(err)
	}
	if needsRenewal(parseBundle(data[corev1.TLSCertKey])[0], wanted.hosts, time.Hour, epoch) {
		t.Error("the new certificate does not cover its hosts")
	}
}

func TestFiles(t *testing.T) {
	one, _ := issue(hosts, time.Hour, epoch)
	other, _ := issue(hosts, time.Hour, epoch)
	certificate, key := one[corev1.TLSCertKey], one[corev1.TLSPrivateKeyKey]
	for name, c := range map[string]struct {
		files       map[string][]byte
		authorities int
		problem     string
	}{
		"with an authority": {files: map[string][]byte{"tls.crt": certificate, "tls.key": key, "ca.crt": certificate}, authorities: 1},
		"without one":       {files: map[string][]byte{"tls.crt": certificate, "tls.key": key}},
		"with an empty one": {files: map[string][]byte{"tls.crt": certificate, "tls.key": key, "ca.crt": nil}},
		"broken authority":  {files: map[string][]byte{"tls.crt": certificate, "tls.key": key, "ca.crt": key}, problem: "ca.crt holds no PEM certificate"},
		"no key":            {files: map[string][]byte{"tls.crt": certificate}, problem: "tls.key: no such file"},
		"half replaced":     {files: map[string][]byte{"tls.crt": other[corev1.TLSCertKey], "tls.key": key}, problem: "does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file, content := range c.files {
				if err := os.WriteFile(filepath.Join(dir, file), content, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			got, err := fileSource{dir: dir}.read()
			if c.problem != "" {
				if err == nil || !strings.Contains(err.Error(), c.problem) {
					t.Errorf("got error %v, want %q", err, c.problem)
				}
			} else if err != nil || len(got.authorities) != c.authorities {
				t.Errorf("got %v, %v; want %d authorities", got, err, c.authorities)
			}
		})
	}
}

func TestParseIssuer(t *testing.T) {
	for text, want := range map[string]*cmmeta.IssuerReference{
		"Issuer/ca":                           {Kind: "Issuer", Name: "ca"},
		"ClusterIssuer/ca.corp":               {Kind: "ClusterIssuer", Name: "ca.corp"},
		"StepIssuer.certmanager.step.sm/step": {Kind: "StepIssuer", Group: "certmanager.step.sm", Name: "step"},
		"ca":                                  nil,
		"clusterissuer/ca":                    nil,
		"Issuer/":                             nil,
		"Issuer/a/b":                          nil,
	} {
		got, err := parseIssuer(text)
		if (err != nil) != (want == nil) || !cmp.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}
