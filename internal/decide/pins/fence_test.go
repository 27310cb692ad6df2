package pins_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/pins"
)

func TestWhichDetachesAreFences(t *testing.T) {
	const azure, vSphere = "disk.csi.azure.com", "csi.vsphere.vmware.com"
	once, either := modes(corev1.ReadWriteOnce), modes(corev1.ReadWriteOnce, corev1.ReadWriteMany)
	handle := func(handle string) change { return func(w *world) { w.volume.Spec.CSI.VolumeHandle = handle } }
	block := attributes("type", "vSphere CNS Block Volume")
	guards := map[*world]pins.Guard{
		newWorld(ebs, modes(corev1.ReadWriteOncePod)):                                                     pins.Fenced,
		newWorld(ebs, modes(corev1.ReadWriteMany)):                                                        pins.Shared,
		newWorld(ebs, modes(corev1.ReadWriteOnce, corev1.ReadOnlyMany)):                                   pins.Unfenced,
		newWorld(nfs, either):                                                                             pins.Unfenced,
		newWorld(nfs, either, func(w *world) { w.claim.Spec.AccessModes[0] = corev1.ReadWriteMany }):      pins.Shared,
		newWorld(ebs, modes(corev1.ReadOnlyMany)):                                                         pins.ReadOnly,
		newWorld(ebs, handle("local-ebs://dev/xvdbz")):                                                    pins.Local,
		newWorld(azure, attributes("maxShares", "1")):                                                     pins.Fenced,
		newWorld(azure, attributes("maxshares", "2")):                                                     pins.Unfenced,
		newWorld(azure, func(w *world) { w.class.Parameters = map[string]string{"maxShares": "3"} }):      pins.Unfenced,
		newWorld(vSphere, once, block):                                                                    pins.Fenced,
		newWorld(vSphere, once, block, handle("file:1")):                                                  pins.Unfenced,
		newWorld(vSphere, once):                                                                           pins.Unfenced,
		newWorld(nfs, once, func(w *world) { w.volume.Spec.CSI.ReadOnly = true }):                         pins.ReadOnly,
		newWorld("", source(corev1.PersistentVolumeSource{ISCSI: &corev1.ISCSIPersistentVolumeSource{}})): pins.Unfenced,
	}
	for _, driver := range []string{ebs, azure, "pd.csi.storage.gke.io", "cinder.csi.openstack.org", "csi.hetzner.cloud", "dobs.csi.digitalocean.com", "linodebs.csi.linode.com"} {
		guards[newWorld(driver, once)] = pins.Fenced
	}
	for _, driver := range []string{
		nfs, stranger, longhorn, linstor, "csi.trident.netapp.io", "blockvolume.csi.oraclecloud.com", "rook-ceph.rbd.csi.ceph.com", "diskplugin.csi.alibabacloud.com",
	} {
		guards[newWorld(driver, once)] = pins.Unfenced
	}
	for w, want := range guards {
		if got := pins.GuardOf(w.view(), client.ObjectKeyFromObject(w.claim)); got != want {
			t.Errorf("got %d, want %d, for %v with %v", got, want, w.volume.Spec.PersistentVolumeSource, w.volume.Spec.AccessModes)
		}
	}
}

func TestFailoverTime(t *testing.T) {
	onClass := func(w *world) { w.class.Annotations = map[string]string{pins.FailoverAfter: "3m"} }
	for w, want := range map[*world]time.Duration{
		newWorld(ebs):          0,
		newWorld(ebs, onClass): 3 * time.Minute,
		newWorld(ebs, onClass, volumeNote(pins.FailoverAfter, "2m")):                                      2 * time.Minute,
		newWorld(ebs, onClass, volumeNote(pins.FailoverAfter, "2m"), claimNote(pins.FailoverAfter, "1m")): time.Minute,
		newWorld(ebs, onClass, claimNote(pins.FailoverAfter, "60")):                                       -1,
		newWorld(ebs, claimNote(pins.FailoverAfter, "-1m")):                                               -1,
	} {
		got, err := pins.FailoverTime(w.view(), client.ObjectKeyFromObject(w.claim))
		if got != max(want, 0) || (err != nil) != (want < 0) {
			t.Errorf("got %s and %v for %v, want %s", got, err, w.claim.Annotations, want)
		}
	}
}
