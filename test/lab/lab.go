// Package lab runs a real Kubernetes control plane on loopback, with the real CSI sidecars, simulated nodes and disks, and Unmoor against it.
//
// Functions that take a context return errors and serve any program. Those that take a testing.TB fail the test
// and clean up after it. A package usually shares one lab:
//
//	var shared *lab.Lab
//
//	func TestMain(m *testing.M) { lab.Main(m, lab.Options{Install: true}, &shared) }
package lab

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/test/lab/binaries"
	"unmoor.io/unmoor/test/lab/child"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/kubelet"
)

// Options say which parts to run. The zero value is a whole cluster with no nodes and without Unmoor's manifests.
type Options struct {
	// NoControllerManager also leaves out the storage drivers, and the admission plugins whose taints and finalizers it would remove.
	NoControllerManager bool
	NoScheduler         bool
	// NoKubelets leaves Lab.Kubelets nil, and NoStorage leaves Lab.Storage nil.
	NoKubelets bool
	NoStorage  bool

	// RealNodes keeps the admission plugins and controllers that real pods need, and the default wait for a kubelet's heartbeat.
	RealNodes bool

	// DurableEtcd syncs every write to disk, as a real cluster does.
	DurableEtcd bool

	// FeatureGates go to all three programs, as in "MutablePVNodeAffinity=true".
	FeatureGates           string
	APIServerFlags         []string
	ControllerManagerFlags []string
	SchedulerFlags         []string
	Kubelets               kubelet.Options

	// Install applies manifests/install.yaml. Values, such as "scaler.mode=standalone", install the chart with them instead.
	Install bool
	Values  []string
}

// Lab is a running cluster. Its clients are administrators, uncached and without a rate limit.
type Lab struct {
	Config    *rest.Config
	Client    client.WithWatch
	Clientset kubernetes.Interface
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Dir holds the logs and data. Stop removes it.
	Dir      string
	Kubelets *kubelet.Fleet
	Storage  *csi.Drivers

	options  Options
	identity identity
	ports    child.Ports
	webhook  *service
	cancel   context.CancelFunc

	mutex     sync.Mutex
	children  []*child.Process
	stopped   bool
	apiServer *child.Process
	apiFlags  []string
	etcd      *child.Process
	etcdFlags []string
}

// The libraries' logs would bury a test's own output.
var silenceLogs = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())
})

// Start returns once the cluster works. The context bounds only the start; call Stop to end the lab.
func Start(ctx context.Context, options Options) (*Lab, error) {
	silenceLogs()
	dir, err := os.MkdirTemp("", "unmoor-lab-")
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	l := &Lab{Dir: dir, options: options, cancel: cancel}
	if err := l.start(ctx, life); err != nil {
		l.Stop()
		return nil, fmt.Errorf("start the lab: %w", err)
	}
	return l, nil
}

func (l *Lab) start(ctx, life context.Context) (err error) {
	if err := l.startControlPlane(ctx); err != nil {
		return err
	}
	if l.webhook, err = startService(life); err != nil {
		return err
	}
	if !l.options.NoStorage && !l.options.NoControllerManager {
		if l.Storage, err = csi.Start(life, csi.Host{Client: l.Clientset, Kubeconfig: l.Kubeconfig, Dir: l.Dir, Spawn: l.spawnThrifty}); err != nil {
			return err
		}
	}
	if !l.options.NoKubelets {
		if l.Kubelets, err = kubelet.Start(life, l.Clientset, l.options.Kubelets, l.Storage != nil); err != nil {
			return err
		}
	}
	if l.options.Install || len(l.options.Values) > 0 {
		return l.Install(ctx, l.options.Values...)
	}
	return nil
}

func (l *Lab) connect(server string) (err error) {
	l.Config = &rest.Config{
		Host:                      server,
		BearerToken:               l.identity.adminToken,
		TLSClientConfig:           rest.TLSClientConfig{CAData: l.identity.certificate},
		QPS:                       -1,
		WarningHandlerWithContext: rest.NoWarnings{},
	}
	if l.Kubeconfig, err = l.WriteKubeconfig(server, l.identity.adminToken); err != nil {
		return err
	}
	// HTTP/1.1 takes less CPU on both sides.
	plain := rest.CopyConfig(l.Config)
	plain.NextProtos = []string{"http/1.1"}
	protobuf := rest.CopyConfig(plain)
	protobuf.ContentType = "application/vnd.kubernetes.protobuf"
	if l.Clientset, err = kubernetes.NewForConfig(protobuf); err != nil {
		return err
	}
	l.Client, err = client.NewWithWatch(plain, client.Options{Scheme: api.Scheme()})
	return err
}

// Stop kills every process of the lab and removes its files. It may be called twice.
func (l *Lab) Stop() {
	l.cancel()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stopped = true
	for _, process := range l.children {
		process.Kill()
	}
	l.ports.Release()
	_ = os.RemoveAll(l.Dir)
}

// Spawn runs a program until the lab stops. It gets none of the caller's environment but env.
func (l *Lab) Spawn(name string, env []string, program string, args ...string) (*child.Process, error) {
	if binaries.HasRaceDetector(program) {
		// Unmoor collects often to save memory, which with the detector takes much of its CPU.
		env = append([]string{"GOGC=400"}, env...)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.stopped {
		return nil, fmt.Errorf("start %s: the lab has stopped", name)
	}
	process, err := child.Start(fmt.Sprintf("%s/%d-%s.log", l.Dir, len(l.children), name), env, program, args...)
	if err == nil {
		l.children = append(l.children, process)
	}
	return process, err
}

// Ports reserves loopback ports until the lab stops.
func (l *Lab) Ports(count int) ([]int, error) { return l.ports.Take(count) }
