package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

const (
	certificateFile = "server.crt"
	keyFile         = "server.key"
	tokenFile       = "tokens.csv"
)

// identity is one lab's secrets. The key serves TLS and signs service account tokens.
type identity struct {
	certificate, key []byte
	adminToken       string
}

func newIdentity(dir string) (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "lab"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return identity{}, err
	}
	id := identity{certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), adminToken: rand.Text()}
	if id.key, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return identity{}, err
	}
	return id, errors.Join(
		os.WriteFile(filepath.Join(dir, certificateFile), id.certificate, 0o600),
		os.WriteFile(filepath.Join(dir, keyFile), id.key, 0o600),
		os.WriteFile(filepath.Join(dir, tokenFile), []byte(id.adminToken+",admin,admin,system:masters\n"), 0o600),
	)
}

// WriteKubeconfig writes a kubeconfig for the API server or one of the lab's proxies, and returns its path.
func (l *Lab) WriteKubeconfig(server, token string) (string, error) {
	path := filepath.Join(l.Dir, "kubeconfig-"+rand.Text()[:8])
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: server, CertificateAuthorityData: l.identity.certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path)
}
