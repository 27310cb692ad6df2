package pins

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// Guard is what keeps a volume from having two writers once its pod moves.
type Guard int

// The guards.
const (
	// Unfenced is meant for one writer, and nothing cuts a running machine off from it.
	Unfenced Guard = iota
	// Fenced is a disk that a detach takes from a running machine.
	Fenced
	ReadOnly
	// Shared is meant for many writers.
	Shared
	// Local can be reached from its node alone.
	Local
)

// SingleWriter reports whether a second node could reach the volume and must not write beside the first.
func (g Guard) SingleWriter() bool { return g == Unfenced || g == Fenced }

// GuardOf returns Unfenced for a claim whose volume is not known.
func GuardOf(view *cluster.View, key cluster.Key) Guard {
	if volume := view.VolumeOf(key); volume != nil {
		return guardOf(view.Claims[key], volume, driverIn(view, volume))
	}
	return Unfenced
}

func guardOf(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, driver driver) Guard {
	source, modes := &volume.Spec, volume.Spec.AccessModes
	// A hand-written share often lists every mode. Its claim then says how it is used.
	forOne := slices.Contains(modes, corev1.ReadWriteOnce) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	switch {
	case driver.place == nodeLocal:
		return Local
	case slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}),
		source.CSI != nil && source.CSI.ReadOnly, source.NFS != nil && source.NFS.ReadOnly:
		return ReadOnly
	case slices.Contains(modes, corev1.ReadWriteMany) && !forOne && !driver.rawBlock:
		return Shared
	case driver.fences && cluster.SingleNode(volume):
		return Fenced
	}
	return Unfenced
}

// fencesThis finds the volumes that a driver's detach does not take from a machine, though it does others.
func fencesThis(volume *corev1.PersistentVolume, class *storagev1.StorageClass) bool {
	switch csi := volume.Spec.CSI; {
	case driverName(volume) == azureDisk:
		return slices.Contains([]string{"", "0", "1"}, attribute(volume, class, "maxShares"))
	case driverName(volume) == vSphere && csi != nil:
		return !strings.HasPrefix(csi.VolumeHandle, "file:") && csi.VolumeAttributes["type"] == "vSphere CNS Block Volume"
	}
	return true
}

// FailoverAfter is the annotation by which a claim, its volume or its class accepts a failover from a node that is only silent.
const FailoverAfter = "unmoor.io/failover-after"

// FailoverSetting returns the claim's FailoverAfter, else its volume's, else its class's. Its Value may be "".
func FailoverSetting(view *cluster.View, key cluster.Key) Setting {
	claim := view.Claims[key]
	if claim == nil {
		return Setting{}
	}
	volume := view.Volumes[claim.Spec.VolumeName]
	all := settingsOf(view, FailoverAfter, claim, volume)
	if volume == nil {
		return cmp.Or(all[ofClaim], all[ofClaimsClass])
	}
	return cmp.Or(all[ofClaim], all[ofVolume], all[ofClass])
}

// FailoverTime reads FailoverSetting, and returns zero if there is none.
func FailoverTime(view *cluster.View, key cluster.Key) (time.Duration, error) {
	setting := FailoverSetting(view, key)
	if setting.Value == "" {
		return 0, nil
	}
	after, err := time.ParseDuration(setting.Value)
	if err != nil || after <= 0 {
		return 0, fmt.Errorf("%s is %.40q on %s: want a time such as 60s or 5m", FailoverAfter, setting.Value, setting.object())
	}
	return after, nil
}

// OutlivesNode reports whether the volume's data is known, by its driver or a person's word, to be on no one node.
func OutlivesNode(volume *corev1.PersistentVolume) bool {
	driver := driverOf(volume, nil)
	return driver.offNode() || driver.place != nodeLocal && (driver.fences || volume.Annotations[OnNodeLoss] == Unpin)
}

// DriverName is the name of the volume's CSI driver, or one that stands for its in-tree source.
func DriverName(volume *corev1.PersistentVolume) string {
	if volume.Spec.CSI != nil {
		return volume.Spec.CSI.Driver
	}
	return driverName(volume)
}
