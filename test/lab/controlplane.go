package lab

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
)

// startTimeout is long because a busy machine starts several labs at once.
const startTimeout = 5 * time.Minute

func (l *Lab) startControlPlane(ctx context.Context) error {
	ports, err := l.Ports(3)
	if err != nil {
		return err
	}
	if l.identity, err = newIdentity(l.Dir); err != nil {
		return err
	}
	etcd, peer := "http://"+loopback(ports[0]), "http://"+loopback(ports[1])
	l.etcdFlags = []string{
		"--data-dir=" + l.etcdDir(), "--unsafe-no-fsync=" + strconv.FormatBool(!l.options.DurableEtcd), "--log-level=error", "--quota-backend-bytes=8589934592",
		"--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}
	if err := l.startEtcd(); err != nil {
		return err
	}
	if err := l.connect("https://" + loopback(ports[2])); err != nil {
		return err
	}
	l.apiFlags = l.apiServerFlags(etcd, ports[2])
	if err := l.StartAPIServer(ctx); err != nil {
		return err
	}
	return l.startControllers(ctx)
}

func (l *Lab) apiServerFlags(etcd string, port int) []string {
	disabled := "ServiceAccount"
	if l.options.NoControllerManager {
		disabled += ",TaintNodesByCondition,StorageObjectInUseProtection"
	}
	if l.options.RealNodes {
		disabled = ""
	}
	key := filepath.Join(l.Dir, keyFile)
	return slices.Concat([]string{
		"--etcd-servers=" + etcd, fmt.Sprintf("--secure-port=%d", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + filepath.Join(l.Dir, certificateFile), "--tls-private-key-file=" + key,
		"--token-auth-file=" + filepath.Join(l.Dir, tokenFile), "--authorization-mode=RBAC",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		"--disable-admission-plugins=" + disabled, "--feature-gates=" + l.options.FeatureGates,
	}, l.options.APIServerFlags)
}

func (l *Lab) startControllers(ctx context.Context) (err error) {
	common := []string{
		"--kubeconfig=" + l.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=2000", "--kube-api-burst=4000", "--feature-gates=" + l.options.FeatureGates,
	}
	if !l.options.NoScheduler {
		if _, err := l.startProgram("kube-scheduler", slices.Concat(common, l.options.SchedulerFlags)); err != nil {
			return err
		}
	}
	if l.options.NoControllerManager {
		return nil
	}
	flags := append(common, "--flex-volume-plugin-dir="+filepath.Join(l.Dir, "flexvolume"))
	if !l.options.RealNodes {
		flags = append(flags,
			"--controllers=*,-resourcequota,-horizontalpodautoscaling,-endpoint,-endpointslice,-endpointslicemirroring,-ttl,-root-ca-cert-publisher",
			// A halted kubelet reports itself, so a heartbeat that a busy machine delays need not count.
			"--node-monitor-grace-period=30m")
	}
	manager, err := l.startProgram("kube-controller-manager", slices.Concat(flags, l.options.ControllerManagerFlags))
	if err != nil {
		return err
	}
	return awaitProcess(ctx, manager, "kube-controller-manager", func() error {
		_, err := l.Clientset.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// StopAPIServer kills the API server. etcd and everything else keep running.
func (l *Lab) StopAPIServer() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.apiServer.Kill()
}

// StartAPIServer starts a stopped API server at its old address and waits until it is ready.
func (l *Lab) StartAPIServer(ctx context.Context) error {
	server, err := l.startProgram("kube-apiserver", l.apiFlags)
	if err != nil {
		return err
	}
	l.mutex.Lock()
	l.apiServer = server
	l.mutex.Unlock()
	return awaitProcess(ctx, server, "kube-apiserver", func() error {
		if err := l.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := l.Clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// RestartAPIServer breaks every connection and watch, and returns once the API server is ready again.
func (l *Lab) RestartAPIServer(ctx context.Context) error {
	l.StopAPIServer()
	return l.StartAPIServer(ctx)
}

func (l *Lab) startProgram(name string, flags []string) (*child.Process, error) {
	program, err := binaries.Find(name)
	if err != nil {
		return nil, err
	}
	return l.spawnThrifty(name, nil, program, flags...)
}

// spawnThrifty is Spawn for Kubernetes' programs. They are small here, and collecting less often saves much of their CPU.
func (l *Lab) spawnThrifty(name string, env []string, program string, args ...string) (*child.Process, error) {
	thrift := []string{"GOGC=200"}
	if testing.Testing() && !l.options.RealNodes {
		// Many labs share the processors, so a second thread and HTTP/2 only add to the work.
		thrift = append(thrift, "GOMAXPROCS=1", "DISABLE_HTTP2=true")
	}
	return l.Spawn(name, append(thrift, env...), program, args...)
}

// awaitProcess polls until ready passes, and gives up at once if the process ends.
func awaitProcess(ctx context.Context, process *child.Process, name string, ready func() error) error {
	err := Await(ctx, startTimeout, func() error {
		if process.Exited() {
			return nil
		}
		return ready()
	})
	if process.Exited() {
		return fmt.Errorf("%s has exited; its log ends:\n%s", name, process.Tail(20))
	}
	if err != nil {
		return fmt.Errorf("%s is not ready: %w; its log ends:\n%s", name, err, process.Tail(20))
	}
	return nil
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
