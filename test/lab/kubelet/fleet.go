// Package kubelet simulates the kubelets and CSI node plugins of any number of machines, from one set of watches.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"unmoor.io/unmoor/test/lab/fleet"
	"unmoor.io/unmoor/test/lab/work"
)

// Options set the pace. A zero duration means its default.
type Options struct {
	// BootDelay is from Boot to the Node (500 ms), and CSIDelay from the Node to its CSINode and CSI labels (300 ms).
	BootDelay, CSIDelay time.Duration
	// Heartbeat is how often each node renews its Lease (10 s).
	Heartbeat time.Duration
	// LeaseDuration is what the Lease declares, and so how long Unmoor waits for an answer (1 s; a real kubelet's is 40 s).
	// A machine that is to answer after its Node's deletion needs a Heartbeat well below it.
	LeaseDuration time.Duration
	// PromptPodGC deletes a forgotten node's pods at once. Kubernetes takes about a minute.
	PromptPodGC bool
	// ReportVolumesInUse makes a lost node's disks stay attached for six minutes, as real ones do, unless it is out of service.
	ReportVolumesInUse bool
}

// stage is how far a machine has come. Each needs writes to the API server to reach.
type stage int

const (
	off stage = iota
	registered
	running
	halted
	forgotten
)

type machine struct {
	fleet.Machine
	// want is where the machine is going, and reached where it is. Its next step is not before due.
	want, reached stage
	due           time.Time
}

// Fleet is every simulated machine. It is a fleet.Host.
type Fleet struct {
	client      kubernetes.Interface
	options     Options
	awaitAttach bool
	informers   informers.SharedInformerFactory
	podIndex    cache.Indexer
	nodes, pods work.Queue
	// mounts holds the nodes whose volumes in use may have changed.
	mounts work.Queue
	// reporting keeps an older list of volumes in use from overwriting a newer one.
	reporting sync.Mutex

	mutex sync.Mutex
	// machines are keyed by node name, and names by provider ID.
	machines map[string]*machine
	names    map[string]string
}

var _ fleet.Host = (*Fleet)(nil)

const byNode = "node"

// Start runs the fleet for as long as the context lasts. With awaitAttach, a pod starts only once its disks are attached.
func Start(ctx context.Context, client kubernetes.Interface, options Options, awaitAttach bool) (*Fleet, error) {
	options.BootDelay = cmp.Or(options.BootDelay, 500*time.Millisecond)
	options.CSIDelay = cmp.Or(options.CSIDelay, 300*time.Millisecond)
	options.Heartbeat = cmp.Or(options.Heartbeat, 10*time.Second)
	options.LeaseDuration = cmp.Or(options.LeaseDuration, time.Second)
	f := &Fleet{
		client: client, options: options, awaitAttach: awaitAttach,
		informers: informers.NewSharedInformerFactory(client, 0),
		nodes:     work.NewQueue(), pods: work.NewQueue(), mounts: work.NewQueue(),
		machines: map[string]*machine{}, names: map[string]string{},
	}
	pods := f.informers.Core().V1().Pods().Informer()
	f.podIndex = pods.GetIndexer()
	// A pod that is deleted by force is never seen terminating.
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if pod, ok := object.(*corev1.Pod); ok && len(pod.Spec.Volumes) > 0 {
			f.mounts.Add(pod.Spec.NodeName)
		}
	}})
	err = errors.Join(err, f.pods.Follow(pods), pods.AddIndexers(cache.Indexers{byNode: func(pod any) ([]string, error) {
		return []string{pod.(*corev1.Pod).Spec.NodeName}, nil
	}}))
	if err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	f.informers.Core().V1().PersistentVolumeClaims().Informer()
	f.informers.Core().V1().PersistentVolumes().Informer()
	f.informers.Storage().V1().VolumeAttachments().Informer()
	f.informers.Storage().V1().CSIDrivers().Informer()
	f.informers.Start(ctx.Done())
	f.informers.WaitForCacheSync(ctx.Done())
	f.nodes.Run(ctx, 8, f.syncMachine)
	f.pods.Run(ctx, 8, f.syncPod)
	f.mounts.Run(ctx, 1, f.reportVolumesOn)
	return f, nil
}

// Boot starts a machine, which registers a Node after the boot delay.
func (f *Fleet) Boot(spec fleet.Machine) { f.boot(spec, f.options.BootDelay) }

func (f *Fleet) boot(spec fleet.Machine, delay time.Duration) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.machines[spec.NodeName] = &machine{Machine: spec, want: running, due: time.Now().Add(delay)}
	f.names[spec.ProviderID] = spec.NodeName
	f.nodes.Add(spec.NodeName)
}

// Halt powers a machine off. Its Node stays, NotReady, and its pods neither start nor go away.
func (f *Fleet) Halt(providerID string) { f.aim(f.nodeName(providerID), halted) }

// Forget deletes a machine's Node.
func (f *Fleet) Forget(providerID string) { f.aim(f.nodeName(providerID), forgotten) }

func (f *Fleet) nodeName(providerID string) string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.names[providerID]
}

func (f *Fleet) aim(name string, want stage) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if m := f.machines[name]; m != nil && m.want < want {
		m.want, m.due = want, time.Time{}
		f.nodes.Add(name)
	}
}

// AddNode boots a machine that belongs to no cloud, without the boot delay, and waits until it takes pods.
// Adding one again after HaltNode or RemoveNode brings it back.
func (f *Fleet) AddNode(ctx context.Context, spec fleet.Machine) error {
	f.boot(spec, 0)
	return f.await(ctx, spec.NodeName, running, func(node *corev1.Node) bool {
		return !hasTaint(node, corev1.TaintNodeNotReady) && !hasTaint(node, corev1.TaintNodeUnreachable)
	})
}

// HaltNode is Halt by node name, and waits until the Node is NotReady.
func (f *Fleet) HaltNode(ctx context.Context, name string) error {
	f.aim(name, halted)
	return f.await(ctx, name, halted, nil)
}

// RemoveNode is Forget by node name, waits until the Node is gone, and then deletes its pods at once.
func (f *Fleet) RemoveNode(ctx context.Context, name string) error {
	f.aim(name, forgotten)
	if err := f.await(ctx, name, forgotten, nil); err != nil {
		return err
	}
	return f.collectPods(ctx, name)
}

func (f *Fleet) await(ctx context.Context, name string, want stage, done func(*corev1.Node) bool) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		current, state := f.lookUp(name)
		if current == nil {
			return false, errors.New("no such machine")
		}
		if state.reached != want || done == nil {
			return state.reached == want, nil
		}
		node, err := f.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err == nil && done(node), err
	})
	if err != nil {
		return fmt.Errorf("wait for node %s: %w", name, err)
	}
	return nil
}

// lookUp returns a machine, and a copy that is safe to read.
func (f *Fleet) lookUp(name string) (*machine, machine) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if m := f.machines[name]; m != nil {
		return m, *m
	}
	return nil, machine{}
}
