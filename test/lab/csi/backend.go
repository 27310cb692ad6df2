package csi

import (
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Backend is the storage system behind the drivers. It records every disk, by its volume handle.
type Backend struct {
	mutex           sync.Mutex
	made, destroyed sets.Set[string]
	// attached has the nodes of each disk.
	attached map[string][]string
	hardware Hardware

	hung sets.Set[string]
	held map[types.NamespacedName]chan struct{}
}

// Hardware carries out attaches and detaches, for disks that hold data.
type Hardware interface {
	Attach(disk, node string) error
	Detach(disk, node string) error
}

// Use has the hardware take part in every later attach and detach.
func (b *Backend) Use(hardware Hardware) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.hardware = hardware
}

func newBackend() *Backend {
	return &Backend{
		made: sets.New[string](), destroyed: sets.New[string](), attached: map[string][]string{},
		hung: sets.New[string](), held: map[types.NamespacedName]chan struct{}{},
	}
}

// handleOf names the disk that is made for a PV. objects.Volume names its disks in the same way.
func handleOf(volume string) string { return "disk-" + volume }

// Disk names the storage behind a volume, which outlives the PV object.
func Disk(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI == nil {
		return volume.Name
	}
	return volume.Spec.CSI.VolumeHandle
}

// Disks returns the disks that have been made and not destroyed, whether or not a PV names them.
func (b *Backend) Disks() []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return sets.List(b.made.Difference(b.destroyed))
}

// DiskOf names the disk that provisioning gives a claim, and reports whether it has ever been made.
func (b *Backend) DiskOf(claim *corev1.PersistentVolumeClaim) (disk string, made bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	disk = handleOf("pvc-" + string(claim.UID))
	return disk, b.made.Has(disk)
}

// Destroyed returns the disks that a driver has been told to delete.
func (b *Backend) Destroyed() []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return sets.List(b.destroyed)
}

// WasDestroyed reports whether the disk behind a volume has ever been deleted.
func (b *Backend) WasDestroyed(volume *corev1.PersistentVolume) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.destroyed.Has(Disk(volume))
}

// AttachedTo returns the nodes that have a volume's disk, whatever the VolumeAttachments say.
func (b *Backend) AttachedTo(volume *corev1.PersistentVolume) []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Clone(b.attached[Disk(volume)])
}

// HangDriver makes the attaches and detaches of a PV's disk time out until release is called.
func (b *Backend) HangDriver(volume string) (release func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.hung.Insert(handleOf(volume))
	return func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.hung.Delete(handleOf(volume))
	}
}

// HoldCreateVolume has a claim's disk made, but leaves the call unanswered until release is called.
func (b *Backend) HoldCreateVolume(namespace, claim string) (release func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	released := make(chan struct{})
	b.held[types.NamespacedName{Namespace: namespace, Name: claim}] = released
	return sync.OnceFunc(func() { close(released) })
}

// create returns nil, or a channel to wait for before answering.
func (b *Backend) create(disk string, claim types.NamespacedName) <-chan struct{} {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.made.Insert(disk)
	return b.held[claim]
}

func (b *Backend) destroy(disk string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.destroyed.Insert(disk)
}

func (b *Backend) attach(disk, node string, shared bool) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch nodes := b.attached[disk]; {
	case b.hung.Has(disk):
		return status.Errorf(codes.DeadlineExceeded, "timed out attaching %s", disk)
	case b.destroyed.Has(disk):
		return status.Errorf(codes.NotFound, "%s has been destroyed", disk)
	case slices.Contains(nodes, node):
	case len(nodes) > 0 && !shared:
		return status.Errorf(codes.FailedPrecondition, "%s is attached to %s", disk, nodes[0])
	default:
		b.attached[disk] = append(nodes, node)
	}
	if b.hardware != nil {
		return b.hardware.Attach(disk, node)
	}
	return nil
}

func (b *Backend) detach(disk, node string) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.hung.Has(disk) {
		return status.Errorf(codes.DeadlineExceeded, "timed out detaching %s", disk)
	}
	if b.hardware != nil {
		if err := b.hardware.Detach(disk, node); err != nil {
			return err
		}
	}
	b.attached[disk] = slices.DeleteFunc(b.attached[disk], func(other string) bool { return other == node })
	return nil
}
