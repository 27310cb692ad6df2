// Package csi runs the lab's storage: the real external-provisioner and external-attacher, over a
// CSI driver whose disks exist only as names.
package csi

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/test/lab/child"
)

// Host is the lab that the drivers run in.
type Host struct {
	Client     kubernetes.Interface
	Kubeconfig string
	// Dir takes the drivers' sockets.
	Dir   string
	Spawn func(name string, env []string, program string, args ...string) (*child.Process, error)
}

// Drivers are the running drivers and their disks. They serve hand-made PVs of the same drivers too.
type Drivers struct {
	*Backend
	host                    Host
	nodes                   corelisters.NodeLister
	provisioners, attachers *sidecars

	mutex sync.Mutex
	// served has the socket of each instance.
	served map[instance]string
}

// instance is one copy of a driver. Its node is empty if it serves the whole cluster.
type instance struct{ driver, node string }

// Start creates the StorageClasses, and serves them for as long as the context lasts. A driver and
// its sidecars start when a claim or a volume first names it, since most tests need one or none.
func Start(ctx context.Context, host Host) (*Drivers, error) {
	provisioners, errProvisioner := newSidecars(host, "csi-provisioner")
	attachers, errAttacher := newSidecars(host, "csi-attacher")
	if err := errors.Join(errProvisioner, errAttacher, install(ctx, host.Client)); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(host.Client, 0)
	core := factory.Core().V1()
	d := &Drivers{
		Backend: newBackend(), host: host, nodes: core.Nodes().Lister(),
		provisioners: provisioners, attachers: attachers, served: map[instance]string{},
	}
	claims, volumes := core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer()
	if err := errors.Join(serveUsers(ctx, d, claims, instanceOfClaim), serveUsers(ctx, d, volumes, instanceOfVolume)); err != nil {
		return nil, fmt.Errorf("watch claims and volumes: %w", err)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	go wait.UntilWithContext(ctx, func(context.Context) {
		provisioners.sync(d.hasHost)
		attachers.sync(d.hasHost)
	}, 100*time.Millisecond)
	return d, nil
}

// StopProvisioner kills every external-provisioner of the lab, and starts none until resume is called.
func (d *Drivers) StopProvisioner() (resume func()) { return d.provisioners.stop() }

// StopAttacher kills every external-attacher of the lab, and starts none until resume is called.
func (d *Drivers) StopAttacher() (resume func()) { return d.attachers.stop() }

// Socket is the path of a driver's controller service, once a claim or a volume has named the driver.
func (d *Drivers) Socket(driver string) string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.served[instance{driver: driver}]
}

func instanceOfClaim(claim *corev1.PersistentVolumeClaim) instance {
	driver := claim.Annotations[storagehelpers.AnnStorageProvisioner]
	if driver == PerNode {
		return instance{driver, claim.Annotations[storagehelpers.AnnSelectedNode]}
	}
	return instance{driver: driver}
}

func instanceOfVolume(volume *corev1.PersistentVolume) instance {
	if volume.Spec.CSI == nil {
		return instance{}
	}
	return instance{driver: volume.Spec.CSI.Driver}
}

func serveUsers[T any](ctx context.Context, d *Drivers, informer cache.SharedInformer, instanceOf func(T) instance) error {
	serve := func(object any) { d.serve(ctx, instanceOf(object.(T))) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: serve, UpdateFunc: func(_, object any) { serve(object) }})
	return err
}

func (d *Drivers) serve(ctx context.Context, wanted instance) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.served[wanted] != "" || !slices.Contains(driverNames, wanted.driver) || wanted == (instance{driver: PerNode}) {
		return
	}
	socket := filepath.Join(d.host.Dir, fmt.Sprintf("csi-%d.sock", len(d.served)))
	if err := (&server{instance: wanted, backend: d.Backend, client: d.host.Client}).listen(ctx, socket); err != nil {
		if ctx.Err() == nil {
			panic(err) // Nobody waits for this call, and a test would only time out.
		}
		return
	}
	d.served[wanted] = socket
	flags := []string{
		"--csi-address=" + socket, "--kubeconfig=" + d.host.Kubeconfig, "--kube-api-qps=2000", "--kube-api-burst=4000",
		"--timeout=3s", "--retry-interval-start=100ms", "--retry-interval-max=1s",
	}
	if attaches(wanted.driver) {
		d.attachers.add(wanted, flags...)
	}
	d.provisioners.add(wanted, slices.Concat(flags, []string{
		"--strict-topology", "--extra-create-metadata", "--worker-threads=16", fmt.Sprint("--node-deployment=", wanted.node != ""),
	})...)
}

// hasHost reports whether there is somewhere for the instance's sidecars to run.
func (d *Drivers) hasHost(at instance) bool {
	_, err := d.nodes.Get(at.node)
	return at.node == "" || err == nil
}
