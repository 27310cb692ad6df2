package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab/apiproxy"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
)

// UnmoorOptions say how to run one replica.
type UnmoorOptions struct {
	// Flags follow the lab's own, which give the kubeconfig and the three addresses, and so override them.
	Flags []string
	// Env is the whole environment, as from a fake cloud's Env.
	Env []string
	// Proxy, if set, stands between this replica and the API server.
	Proxy *apiproxy.Proxy
	// NoWebhook turns the webhook server off.
	NoWebhook bool
	// Program, if set, is run in place of the binary built from this tree.
	Program string
}

// Unmoor is one replica of `unmoor run`.
type Unmoor struct {
	*child.Process
	WebhookAddress, MetricsAddress, HealthAddress string
}

// StartUnmoor runs a replica with the rights of the installed ServiceAccount. It does not wait for it to be ready.
func (l *Lab) StartUnmoor(ctx context.Context, options UnmoorOptions) (*Unmoor, error) {
	kubeconfig, err := l.ServiceAccountKubeconfig(ctx, options.Proxy)
	if err != nil {
		return nil, err
	}
	program := options.Program
	if program == "" {
		if program, err = binaries.Unmoor(); err != nil {
			return nil, err
		}
	}
	ports, err := l.Ports(3)
	if err != nil {
		return nil, err
	}
	u := &Unmoor{WebhookAddress: loopback(ports[0]), MetricsAddress: loopback(ports[1]), HealthAddress: loopback(ports[2])}
	if options.NoWebhook {
		u.WebhookAddress = "0"
	}
	env := []string{"AWS_EC2_METADATA_DISABLED=true"}
	if dir := os.Getenv("GOCOVERDIR"); dir != "" {
		env = append(env, "GOCOVERDIR="+dir)
	}
	u.Process, err = l.Spawn("unmoor", append(env, options.Env...), program, slices.Concat([]string{
		"run", "--kubeconfig=" + kubeconfig, "--log-format=text", "--webhook-bind-address=" + u.WebhookAddress,
		"--metrics-bind-address=" + u.MetricsAddress, "--health-probe-bind-address=" + u.HealthAddress,
	}, options.Flags)...)
	if err != nil {
		return nil, err
	}
	if !options.NoWebhook {
		l.webhook.add(u)
	}
	return u, nil
}

// ServiceAccountKubeconfig writes a kubeconfig with the rights of Unmoor's ServiceAccount. The proxy may be nil.
func (l *Lab) ServiceAccountKubeconfig(ctx context.Context, proxy *apiproxy.Proxy) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	request, err := l.Clientset.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, "unmoor", request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for the installed ServiceAccount: %w", err)
	}
	if proxy != nil {
		return l.WriteKubeconfig(proxy.URL(), request.Status.Token)
	}
	return l.WriteKubeconfig(l.Config.Host, request.Status.Token)
}

// StartProxy starts a proxy to the API server that can inject faults. The caller closes it.
func (l *Lab) StartProxy() (*apiproxy.Proxy, error) {
	certificate, err := tls.X509KeyPair(l.identity.certificate, l.identity.key)
	if err != nil {
		return nil, err
	}
	return apiproxy.Start(l.Config.Host, certificate)
}

// Ready asks /readyz once.
func (u *Unmoor) Ready(ctx context.Context) error {
	_, err := get(ctx, "http://"+u.HealthAddress+"/readyz")
	return err
}

// AwaitReady waits until /readyz passes, and fails at once, with the log, if the process ends.
func (u *Unmoor) AwaitReady(ctx context.Context) error {
	return awaitProcess(ctx, u.Process, "unmoor", func() error { return u.Ready(ctx) })
}

// Crashed returns the report of a data race or a panic, if the log holds one.
func (u *Unmoor) Crashed() error {
	log := "\n" + u.Log()
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: ", "Observed a panic"} {
		if at := strings.Index(log, sign); at >= 0 {
			return fmt.Errorf("unmoor reported:\n%.8000s", log[at:])
		}
	}
	return nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	// Compressing would be much of the cost of polling the metrics.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return body, err
}

// Command runs one of Unmoor's commands against the lab, as its administrator, and returns what it prints.
func (l *Lab) Command(ctx context.Context, args ...string) (string, error) {
	program, err := binaries.Unmoor()
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{"KUBECONFIG=" + l.Kubeconfig, "AWS_EC2_METADATA_DISABLED=true"}
	out, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("unmoor %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}
