package pins_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
	"unmoor.io/unmoor/test/lab/objects"
)

const (
	rewrite  = "RewriteAffinity"
	release  = "ReleaseClaim"
	recreate = "RecreateClaim"
	strip    = "StripSelectedNode"
)

type rule struct {
	name  string
	world *world
	want  string
}

func checkRules(t *testing.T, rules []rule) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			repairs := recovery.Repairs(rule.world.view(), rule.world.policy, time.Now())
			if got := summary(repairs); got != rule.want {
				t.Fatalf("got %q, want %q", got, rule.want)
			}
			for _, repair := range repairs {
				if repair.Message == "" || repair.Action == pins.Report && !slices.Contains(pins.ReportReasons, repair.Reason) {
					t.Errorf("the repair has no message or an unlisted reason: %+v", repair)
				}
			}
		})
	}
}

func TestSelectedNode(t *testing.T) {
	gone := selected("gone")
	checkRules(t, []rule{
		{"unbound", newWorld(nfs, unbound, gone), strip},
		{"unbound, with an empty name", newWorld(nfs, unbound, selected("")), strip},
		{"the node lives", newWorld(nfs, unbound, selected("live.internal")), ""},
		{"a hostname is not a name", newWorld(nfs, unbound, selected("live")), strip},
		{"bound to network storage", newWorld(nfs, terms(), gone), strip},
		{"bound and stranded", newWorld(nfs, gone), rewrite + " " + strip},
		{"bound to node-local storage", newWorld(topolvm, gone), pins.ReasonLocalData},
		{"bound to node-local storage without affinity", newWorld("localdisk.csi.acstor.io", terms(), gone), ""},
		{"bound to an unknown driver", newWorld(stranger, terms(), gone), ""},
		{"bound to an unknown driver that any node reaches", newWorld(stranger, terms(), gone, onClass("unpin")), strip},
		{"bound to a volume that is missing", newWorld(nfs, gone, func(w *world) { w.claim.Spec.VolumeName = "other" }), ""},
		{"not beside a release", newWorld(topolvm, gone, onClass("release")), release},
		{"ignored on the claim", newWorld(nfs, unbound, gone, onClaim("ignore")), ""},
		{"ignored on the class", newWorld(nfs, unbound, gone, onClass("ignore")), ""},
		{"switched off", newWorld(nfs, unbound, gone, disabled(pins.StripSelectedNode)), ""},
	})
}

func TestWhatIsStranded(t *testing.T) {
	const driverKey = "topology.topolvm.io/node"
	selects := func(selector string) change {
		return func(w *world) {
			w.policy.Namespaces = labels.SelectorFromSet(labels.Set{"tier": selector})
			with(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "apps", Labels: map[string]string{"tier": "batch"}}})(w)
		}
	}
	checkRules(t, []rule{
		{"pinned to a live hostname", newWorld(nfs, needs(in(host, "live"))), ""},
		{"one value lives", newWorld(nfs, needs(in(host, "gone", "live"))), ""},
		{"one term lives", newWorld(nfs, terms(term(onGone), term(in(host, "live")))), ""},
		{"one term has no pin", newWorld(nfs, terms(term(onGone), term(in(zone, "empty")))), ""},
		{"every term is lost", newWorld(nfs, terms(term(onGone), term(in(host, "lost", "dead")))), rewrite},
		{"NotIn is no pin", newWorld(nfs, needs(corev1.NodeSelectorRequirement{Key: host, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"gone"}})), ""},
		{"a zone without nodes", newWorld(ebs, needs(in(ebsZone, "empty"))), ""},
		{"a driver's key", newWorld(topolvm, needs(in(driverKey, "gone"))), pins.ReasonLocalData},
		{"a node that lacks its driver's label so far", newWorld(topolvm, needs(in(driverKey, "live.internal"))), ""},
		{"an unknown driver's key", newWorld(stranger, needs(in("example.com/node", "gone"))), pins.ReasonUnknownDriver},
		{"an unknown driver's rack", newWorld(stranger, needs(in("example.com/rack", "gone"))), ""},
		{"unclaimed", newWorld(nfs, unbound), ""},
		{"released", newWorld(nfs, func(w *world) { w.volume.Status.Phase = corev1.VolumeReleased }), ""},
		{"claimed by an earlier claim of that name", newWorld(nfs, func(w *world) { w.claim.UID = "later" }), ""},
		{"the claim is being deleted", newWorld(nfs, func(w *world) { w.claim.DeletionTimestamp = new(metav1.Now()) }), ""},
		{"the volume is being deleted", newWorld(nfs, func(w *world) { w.volume.DeletionTimestamp = new(metav1.Now()) }), pins.ReasonVolumeDeleting},
		{"the volume is being replaced", newWorld(nfs, func(w *world) {
			w.volume.DeletionTimestamp, w.claim.Finalizers = new(metav1.Now()), []string{pins.Finalizer}
		}), rewrite},
		{"in a selected namespace", newWorld(nfs, selects("batch")), rewrite},
		{"in another namespace", newWorld(nfs, selects("web")), ""},
		{"a retired key that a node carries", newWorld(ebs, needs(in(betaZone, "a")), func(w *world) { w.node.Labels[betaZone] = "a" }), ""},
		{"a retired key with an alternative", newWorld(ebs, terms(term(in(betaZone, "a")), term(in(zone, "a")))), ""},
	})
}

func TestWhereDataLives(t *testing.T) {
	type from = corev1.PersistentVolumeSource
	sku := func(volume, class string) change {
		return func(w *world) {
			w.volume.Spec.CSI.VolumeAttributes, w.class.Parameters = map[string]string{"skuname": volume}, map[string]string{"storageAccountType": class}
		}
	}
	const azure, smb = "disk.csi.azure.com", "smb.csi.k8s.io"
	rules := []rule{
		{"nfs", newWorld("", source(from{NFS: &corev1.NFSVolumeSource{Server: "10.0.0.7"}})), rewrite},
		{"nfs from localhost", newWorld("", source(from{NFS: &corev1.NFSVolumeSource{Server: "localhost"}})), pins.ReasonLocalData},
		{"iscsi", newWorld("", source(from{ISCSI: &corev1.ISCSIPersistentVolumeSource{TargetPortal: "san:3260"}})), pins.ReasonPinIsOnlyFence},
		{"iscsi with unpin", newWorld("", source(from{ISCSI: &corev1.ISCSIPersistentVolumeSource{TargetPortal: "san:3260"}}), onVolume("unpin")), rewrite},
		{"iscsi from the gone node", newWorld("", source(from{ISCSI: &corev1.ISCSIPersistentVolumeSource{TargetPortal: "gone:3260"}}), onVolume("unpin")), pins.ReasonLocalData},
		{"fibre channel", newWorld("", source(from{FC: &corev1.FCVolumeSource{}})), pins.ReasonPinIsOnlyFence},
		{"nfs from the gone node", newWorld("", source(from{NFS: &corev1.NFSVolumeSource{Server: "Gone.example.com"}})), pins.ReasonLocalData},
		{"nfs from the address that the node is named after", newWorld(nfs, attributes("server", "10.0.0.7"), needs(in(host, "ip-10-0-0-7.ec2.internal"))), pins.ReasonLocalData},
		{"nfs from the node, by its name and not its hostname", newWorld(nfs, attributes("server", "worker-7"), selected("worker-7")), pins.ReasonLocalData},
		{"nfs from the address that the node had", newWorld(nfs, attributes("server", "10.0.0.7"), func(w *world) {
			w.others = append(w.others, &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: "gone"}, Spec: api.NodeOutageSpec{Node: "gone", Addresses: []string{"10.0.0.7"}}})
		}), pins.ReasonLocalData},
		{"nfs from the address of a node whose hostname is not its name", newWorld(nfs, attributes("server", "10.0.0.7"), func(w *world) {
			spec := api.NodeOutageSpec{Node: "worker-7", Labels: map[string]string{host: "gone"}, Addresses: []string{"10.0.0.7"}}
			w.others = append(w.others, &api.NodeOutage{ObjectMeta: metav1.ObjectMeta{Name: spec.Node}, Spec: spec})
		}), pins.ReasonLocalData},
		{"a share for one or many writers, claimed for one", newWorld(nfs, modes(corev1.ReadWriteOnce, corev1.ReadWriteMany)), pins.ReasonPinIsOnlyFence},
		{"nfs from the next address", newWorld(nfs, attributes("server", "10.0.0.8"), needs(in(host, "10.0.0.7"))), rewrite},
		{"the NFS driver's attribute in capitals", newWorld(nfs, attributes("Server", "[::1]")), pins.ReasonLocalData},
		{"smb", newWorld(smb, attributes("source", "//files/gone")), rewrite},
		{"smb from loopback", newWorld(smb, attributes("source", "//127.0.0.1/share")), pins.ReasonLocalData},
		{"smb from the gone node", newWorld(smb, attributes("Source", `\\gone\share`)), pins.ReasonLocalData},
		{"an EBS handle that names a device", newWorld(ebs, needs(onGone, in(zone, "a")), func(w *world) { w.volume.Spec.CSI.VolumeHandle = "local-ebs://dev/xvdbz" }), pins.ReasonLocalData},
		{"EKS Auto Mode's zone", newWorld("ebs.csi.eks.amazonaws.com", needs(onGone, in("topology.ebs.csi.eks.amazonaws.com/zone", "a"))), rewrite},
		{"strict-local Longhorn", newWorld(longhorn, attributes("dataLocality", "strict-local"), onClass("unpin")), pins.ReasonLocalData},
		{"strict-local by the class", newWorld(longhorn, onClass("unpin"), func(w *world) { w.class.Parameters = map[string]string{"dataLocality": "strict-local"} }), pins.ReasonLocalData},
		{"replicated Longhorn", newWorld(longhorn, attributes("dataLocality", "best-effort"), onClass("unpin")), rewrite},
		{"a Ceph pool on one host", newWorld("rook-ceph.rbd.csi.ceph.com", needs(in("topology.rook-ceph.rbd.csi.ceph.com/hostname", "gone"))), pins.ReasonUnknownDriver},
		{"democratic-csi under any name", newWorld(stranger, needs(in("org.democratic-csi.topology/node", "gone")), onVolume("unpin")), pins.ReasonLocalData},
		{"rawfile's bare label", newWorld("rawfile.csi.openebs.io", needs(in("hostname", "gone"))), pins.ReasonLocalData},
		{"Mayastor with unpin", newWorld(mayastor, onVolume("unpin")), pins.ReasonUnsafeToReplace},
		{"Mayastor with a retired key", newWorld(mayastor, needs(in(betaZone, "a"))), pins.ReasonUnsafeToReplace},
		{"a deleted volume with a retired key", newWorld(ebs, needs(in(betaZone, "a")), func(w *world) { w.volume.DeletionTimestamp = new(metav1.Now()) }), pins.ReasonVolumeDeleting},
		{"iscsi from loopback", newWorld("", source(from{ISCSI: &corev1.ISCSIPersistentVolumeSource{TargetPortal: "127.0.0.1:3260"}})), pins.ReasonLocalData},
		{"the NFS driver from loopback", newWorld("", source(from{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: nfs, VolumeAttributes: map[string]string{"server": "localhost"},
		}})), pins.ReasonLocalData},
		{"cephfs", newWorld("", source(from{CephFS: &corev1.CephFSPersistentVolumeSource{}})), rewrite},
		{"rbd", newWorld("", source(from{RBD: &corev1.RBDPersistentVolumeSource{}})), rewrite},
		{"azureFile", newWorld("", source(from{AzureFile: &corev1.AzureFilePersistentVolumeSource{}})), rewrite},
		{"awsElasticBlockStore", newWorld("", source(from{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{}})), pins.ReasonZoneUnknown},
		{"azureDisk", newWorld("", source(from{AzureDisk: &corev1.AzureDiskVolumeSource{}})), pins.ReasonZoneUnknown},
		{"local", newWorld("", source(from{Local: &corev1.LocalVolumeSource{}})), pins.ReasonLocalData},
		{"hostPath", newWorld("", source(from{HostPath: &corev1.HostPathVolumeSource{}})), pins.ReasonLocalData},
		{"flexVolume", newWorld("", source(from{FlexVolume: &corev1.FlexPersistentVolumeSource{Driver: "nfs"}})), pins.ReasonUnknownDriver},
		{"a CSI driver named like an in-tree source", newWorld("nfs"), pins.ReasonUnknownDriver},
		{"ZRS by the volume", newWorld(azure, sku("premium_zrs", "")), rewrite},
		{"ZRS by the class", newWorld(azure, sku("", "Premium_ZRS")), rewrite},
		{"LRS in a class that is now ZRS", newWorld(azure, sku("Premium_LRS", "Premium_ZRS")), pins.ReasonZoneUnknown},
		{"a renamed node-local driver", newWorld(stranger, needs(in("openebs.io/nodeid", "gone")), onVolume("unpin")), pins.ReasonLocalData},
	}
	for want, drivers := range map[string]string{
		rewrite:                    "efs.csi.aws.com file.csi.azure.com smb.csi.k8s.io rbd.csi.ceph.com rook-ceph.cephfs.csi.ceph.com",
		pins.ReasonZoneUnknown:     "ebs.csi.aws.com disk.csi.azure.com pd.csi.storage.gke.io cinder.csi.openstack.org ebs.csi.eks.amazonaws.com",
		pins.ReasonUnsafeToReplace: "io.openebs.csi-mayastor csi.vsphere.vmware.com",
		pins.ReasonLocalData: "topolvm.io topolvm.cybozu.com local.csi.openebs.io zfs.csi.openebs.io localdisk.csi.acstor.io hostpath.csi.k8s.io " +
			"directpv-min-io local.csi.scylladb.com lvm.csi.metal-stack.io disk.hwameistor.io hostpath.csi.kubevirt.io lis.csi.aws.com",
		pins.ReasonUnknownDriver: "driver.longhorn.io linstor.csi.linbit.com lvm.hwameistor.io notrbd.csi.ceph.com",
	} {
		for driver := range strings.FieldsSeq(drivers) {
			rules = append(rules, rule{driver, newWorld(driver), want})
		}
	}
	checkRules(t, rules)
}

func TestAnnotationsAndOwners(t *testing.T) {
	helm := volumeLabel("app.kubernetes.io/managed-by", "Helm")
	removed := func(node string) string { return pins.EncodeAffinity(affinity(term(in(host, node)))) }
	checkRules(t, []rule{
		{"ignore on the claim wins", newWorld(topolvm, onClaim("ignore"), onVolume("release")), ""},
		{"ignore on the class wins", newWorld(stranger, onClass("ignore"), onVolume("unpin")), ""},
		{"ignore on the volume", newWorld(nfs, selected("gone"), onVolume("ignore")), ""},
		{"unpin on the volume", newWorld(stranger, onVolume("unpin")), rewrite},
		{"unpin on the class", newWorld(stranger, onClass("unpin")), rewrite},
		{"unpin on the claim", newWorld(stranger, onClaim("unpin")), pins.ReasonUnknownDriver},
		{"unpin on node-local data", newWorld(topolvm, onVolume("unpin")), pins.ReasonLocalData},
		{"unpin on an instance store", newWorld("lis.csi.aws.com", onClass("unpin")), pins.ReasonLocalData},
		{"unpin frees no disk of its zone", newWorld(ebs, onVolume("unpin")), pins.ReasonZoneUnknown},
		{"release on the claim", newWorld(topolvm, onClaim("release")), pins.ReasonLocalData},
		{"release on a class that only the claim names", newWorld(topolvm, onClass("release"), func(w *world) { w.volume.Spec.StorageClassName = "" }), pins.ReasonLocalData},
		{"the volume overrides its class's release", newWorld(topolvm, onClass("release"), onVolume("unpin")), pins.ReasonLocalData},
		{"a lossless repair comes before release", newWorld(nfs, onClass("release")), rewrite},
		{"even one that is switched off", newWorld(nfs, onClass("release"), disabled(pins.RewriteAffinity)), pins.ReasonActionDisabled},
		{"even one to make in Git", newWorld(nfs, onClass("release"), helm), pins.ReasonManagedElsewhere},
		{"a misspelt value", newWorld(topolvm, onClass("release"), onClaim("Ignore")), pins.ReasonInvalidAnnotation},
		{"a misspelt value stops the tidying", newWorld(nfs, selected("gone"), onClaim("Ignore")), pins.ReasonInvalidAnnotation},
		{"a misspelt value on an unbound claim", newWorld(nfs, unbound, selected("gone"), onClaim("Ignore")), pins.ReasonInvalidAnnotation},
		{"Argo CD", newWorld(nfs, volumeNote("argocd.argoproj.io/tracking-id", "shop:/PersistentVolume:pv")), pins.ReasonManagedElsewhere},
		{"Flux", newWorld(ebs, volumeLabel(zone, "a"), volumeLabel("kustomize.toolkit.fluxcd.io/name", "shop")), pins.ReasonManagedElsewhere},
		{"Helm, and the claim is still tidied", newWorld(nfs, helm, selected("gone")), pins.ReasonManagedElsewhere + " " + strip},
		{"unpin overrides the owner", newWorld(nfs, helm, onVolume("unpin")), rewrite},
		{"the pin is back", newWorld(nfs, claimNote(pins.RemovedAffinity, removed("gone")), onVolume("unpin")), pins.ReasonPinReturned},
		{"the pin is back after the webhook", newWorld(nfs, volumeNote(pins.RemovedAffinity, removed("gone"))), pins.ReasonPinReturned},
		{"another pin", newWorld(nfs, claimNote(pins.RemovedAffinity, removed("earlier"))), rewrite},
		{"an unreadable mark", newWorld(nfs, claimNote(pins.RemovedAffinity, "{")), rewrite},
	})
}

func TestRelease(t *testing.T) {
	lost := func(changes ...change) *world { return newWorld(topolvm, append(changes, onClass("release"))...) }
	deleted := func(w *world) { w.volume.DeletionTimestamp = new(metav1.Now()) }
	ownedBy := func(node string) change {
		return func(w *world) {
			w.volume.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node}}
		}
	}
	fromGit := func(policy corev1.PersistentVolumeReclaimPolicy) change {
		return func(w *world) {
			volumeLabel("kustomize.toolkit.fluxcd.io/name", "shop")(w)
			w.volume.Spec.PersistentVolumeReclaimPolicy = policy
		}
	}
	fromFive := func(w *world) { w.set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5} }
	checkRules(t, []rule{
		{"a replica's claim", lost(), release},
		{"of an unknown driver", newWorld(stranger, onVolume("release")), release},
		{"a Deployment's claim", lost(named("data")), pins.ReasonNotRecreated},
		{"a replica that was scaled away", lost(named("data-db-2")), pins.ReasonNotRecreated},
		{"a name that no set would make", lost(named("data-db-00")), pins.ReasonNotRecreated},
		{"another template", lost(named("log-db-0")), pins.ReasonNotRecreated},
		{"a set in another namespace", lost(func(w *world) { w.set.Namespace = "other" }), pins.ReasonNotRecreated},
		{"a set that is being deleted", lost(func(w *world) { w.set.DeletionTimestamp = new(metav1.Now()) }), pins.ReasonNotRecreated},
		{"below the first ordinal", lost(fromFive), pins.ReasonNotRecreated},
		{"at the first ordinal", lost(fromFive, named("data-db-5")), release},
		{"an ephemeral volume", lost(ephemeral("")), release},
		{"an ephemeral volume whose pod has a node", lost(ephemeral("gone")), pins.ReasonNotRecreated},
		{"the machine runs", lost(machine(api.InstanceRunning)), pins.ReasonMachineRunning},
		{"the machine terminates", lost(machine(api.InstanceTerminating)), release},
		{"switched off", lost(disabled(pins.ReleaseClaim)), pins.ReasonActionDisabled},
		{"a volume that its Node owned", lost(deleted, ownedBy("gone.internal")), release},
		{"the same, unless allowed", newWorld(topolvm, deleted, ownedBy("gone.internal")), pins.ReasonLocalData},
		{"a volume that someone deleted", lost(deleted), pins.ReasonVolumeDeleting},

		{"Git would set it back to Delete", lost(fromGit(corev1.PersistentVolumeReclaimDelete)), pins.ReasonManagedElsewhere},
		{"even a cache", newWorld(topolvm, onClass("recreate"), fromGit(corev1.PersistentVolumeReclaimDelete)), pins.ReasonManagedElsewhere},
		{"even once Unmoor has set Retain", lost(fromGit(corev1.PersistentVolumeReclaimRetain), volumeNote(pins.RetainedBy, "uid")), pins.ReasonManagedElsewhere},
		{"Git says Retain", lost(fromGit(corev1.PersistentVolumeReclaimRetain)), release},
		{"a person accepts that", lost(fromGit(corev1.PersistentVolumeReclaimDelete), onVolume("release")), release},

		{"a standing value is no decision", newWorld(linstor, onVolume("release"), volumeNote(pins.SeenWhileWell, "release")), pins.ReasonUnknownDriver},
		{"but it is a policy", newWorld(topolvm, onVolume("release"), volumeNote(pins.SeenWhileWell, "release")), release},
		{"a disk that names no zone is whole", newWorld(ebs, onVolume("release")), pins.ReasonZoneUnknown},
		{"so is a LUN", newWorld("", source(corev1.PersistentVolumeSource{FC: &corev1.FCVolumeSource{}}), onVolume("release")), pins.ReasonPinIsOnlyFence},
		{"LINSTOR by its class", newWorld(linstor, onClass("release")), pins.ReasonUnknownDriver},
		{"LINSTOR under another name", newWorld(stranger, needs(in("linbit.com/hostname", "gone")), onClass("recreate")), pins.ReasonUnknownDriver},
		{"LINSTOR by the volume", newWorld(linstor, onVolume("release")), release},
		{"replicated Longhorn by its class", newWorld(longhorn, onClass("release")), pins.ReasonUnknownDriver},
		{"strict-local Longhorn by its class", newWorld(longhorn, attributes("dataLocality", "strict-local"), onClass("release")), release},
		{"Mayastor by its class", newWorld(mayastor, onClass("release")), pins.ReasonUnsafeToReplace},

		{"a cache", newWorld(topolvm, named("cache"), onClass("recreate")), recreate},
		{"a replica's cache", newWorld(topolvm, onVolume("recreate")), recreate},
		{"the volume's release overrides its class's recreate", newWorld(topolvm, onClass("recreate"), onVolume("release")), release},
		{"recreate on the claim", newWorld(topolvm, onClaim("recreate")), pins.ReasonLocalData},
		{"a cache that is whole", newWorld(nfs, onClass("recreate")), rewrite},
		{"a cache whose machine runs", newWorld(topolvm, onVolume("recreate"), machine(api.InstanceRunning)), pins.ReasonMachineRunning},
		{"recreate is switched off", newWorld(topolvm, onClass("recreate"), disabled(pins.RecreateClaim)), pins.ReasonActionDisabled},
	})
}

func TestANodeThatMayLive(t *testing.T) {
	allowed, custom := onClass("release"), needs(in("example.com/disk-host", "rack1-slot4"))
	checkRules(t, []rule{
		{"the pin holds a Node's name", newWorld(topolvm, needs(in(host, "live.internal")), onVolume("release")), pins.ReasonPinMismatch},
		{"on network storage too", newWorld(nfs, needs(in(host, "gone", "live.internal"))), pins.ReasonPinMismatch},
		{"a driver's pin holds a Node's hostname", newWorld(topolvm, needs(in("topology.topolvm.io/node", "live")), allowed), pins.ReasonPinMismatch},
		{"selected-node names a Node", newWorld(topolvm, selected("live.internal"), onVolume("recreate")), pins.ReasonPinMismatch},
		{"which does not stop a lossless repair", newWorld(nfs, selected("live.internal")), rewrite},
		{"local-path's note names a Node", newWorld("", hostPath, custom, volumeNote("local.path.provisioner/selected-node", "live.internal"), allowed), pins.ReasonPinMismatch},
		{"a running machine stops a rewrite", newWorld(nfs, machine(api.InstanceRunning)), pins.ReasonMachineRunning},
		{"a running machine, by selected-node", newWorld("", hostPath, custom, selected("gone.internal"), allowed, machine(api.InstanceRunning)), pins.ReasonMachineRunning},

		{"a custom label", newWorld("", hostPath, custom), pins.ReasonLocalData},
		{"a custom label that a node has", newWorld("", hostPath, custom, func(w *world) { w.node.Labels["example.com/disk-host"] = "rack1-slot4" }), ""},
		{"a custom label alone is too little for a class", newWorld("", hostPath, custom, allowed), pins.ReasonLocalData},
		{"but not for a person", newWorld("", hostPath, custom, onVolume("release")), release},
		{"a custom label and a gone selected-node", newWorld("", hostPath, custom, selected("gone"), allowed), release},
		{"a custom label beside a live hostname", newWorld("", hostPath, needs(in("disk", "ssd"), in(host, "live"))), ""},
		{"a zone is no custom pin", newWorld("", hostPath, needs(in(zone, "empty"), in(ebsZone, "empty"))), ""},
		{"nor is a label on network storage", newWorld(nfs, custom), ""},

		{"matchFields", newWorld("", hostPath, terms(byField("gone")), allowed), pins.ReasonPinNotEnforced},
		{"matchFields in one term", newWorld("", hostPath, terms(term(onGone), byField("gone")), allowed), pins.ReasonPinNotEnforced},
		{"matchFields on a live node", newWorld("", hostPath, terms(byField("live.internal"))), ""},
		{"matchFields on network storage", newWorld(nfs, terms(byField("gone"))), ""},
	})
}

func TestAReleaseRestsOnEveryNameOfItsNode(t *testing.T) {
	repair := pins.Decide(newWorld(topolvm, selected("gone.internal"), onClass("release")).view())[0]
	if want := []pins.NodeRef{{Label: host, Value: "gone"}, {Value: "gone.internal"}}; !slices.Equal(repair.Lost, want) || repair.LostNodes() != "gone" {
		t.Errorf("got %v, named %q", repair.Lost, repair.LostNodes())
	}
	if !repair.Lost[0].Matches(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gone", Labels: map[string]string{host: "other"}}}) {
		t.Error("a Node with the pin's value as its name does not match")
	}
}

func TestAdvice(t *testing.T) {
	applied := volumeNote(corev1.LastAppliedConfigAnnotation, `{"kind":"PersistentVolume"}`)
	for _, test := range []struct {
		name         string
		world        *world
		message, fix string
	}{
		{"an unknown driver", newWorld(stranger), "only if the driver's documentation", ""},
		{"a replica", newWorld(topolvm), "=release", "kubectl annotate --overwrite pv pv unmoor.io/on-node-loss=release"},
		{"a Deployment", newWorld(topolvm, named("data")), "=recreate", "kubectl annotate --overwrite pv pv unmoor.io/on-node-loss=recreate"},
		{"a node that lacks a label", newWorld("", hostPath, needs(in("disk", "d1")), selected("live.internal")), "lacks that label", "kubectl label node live.internal disk=d1"},
		{"a hostname that differs", newWorld(topolvm, needs(in(host, "live.internal"))), "has the value live,", ""},
		{"a manifest", newWorld(nfs, applied), "In the volume's manifest, remove spec.nodeAffinity", ""},
		{"a manifest of a zonal disk", newWorld(ebs, applied, needs(onGone, in(zone, "a"))), `set spec.nodeAffinity to {"required"`, ""},
	} {
		if got := pins.Decide(test.world.view())[0]; !strings.Contains(got.Message, test.message) || got.Fix != test.fix {
			t.Errorf("%s: got %q and the command %q", test.name, got.Message, got.Fix)
		}
	}
	if got := pins.Decide(newWorld(nfs).view())[0]; strings.Contains(got.Message, "manifest") {
		t.Errorf("a volume without a manifest got %q", got.Message)
	}
}

func TestArrivingVolumesAreOnlyRewritten(t *testing.T) {
	for w, want := range map[*world]bool{
		newWorld(nfs): true,
		newWorld(nfs, modes(corev1.ReadWriteOnce)):                   false,
		newWorld(nfs, modes(corev1.ReadWriteOnce), onClass("unpin")): true,
		newWorld(mayastor, onVolume("unpin")):                        false,
		newWorld(topolvm, onVolume("release")):                       false,
	} {
		if _, needed := pins.DecideArriving(w.view(), w.volume); needed != want {
			t.Errorf("got %t for %v", needed, w.volume)
		}
	}
}

func TestNewAffinity(t *testing.T) {
	linux := in(corev1.LabelOSStable, "linux")
	for _, test := range []struct {
		name  string
		world *world
		want  *corev1.VolumeNodeAffinity
	}{
		{"nothing is left", newWorld(nfs), nil},
		{"other requirements stay", newWorld(nfs, needs(linux, onGone)), affinity(term(linux))},
		{"one emptied term frees the volume", newWorld(nfs, terms(term(linux, onGone), term(onGone))), nil},
		{"network storage gains no zone", newWorld(nfs, volumeLabel(zone, "b")), nil},
		{"a live pin beside a lost one goes too", newWorld(nfs, needs(in(host, "live"), onGone)), nil},
		{"equal terms merge", newWorld(ebs, terms(term(in(ebsZone, "b"), onGone), term(in(ebsZone, "b"), in(host, "lost")))), affinity(term(in(ebsZone, "b")))},
		{"each term keeps or gains its zone", newWorld(ebs, volumeLabel(zone, "b"), terms(term(in(ebsZone, "b"), onGone), term(linux, onGone))),
			affinity(term(in(ebsZone, "b")), term(linux, in(zone, "b")))},
		{"a retired label of a regional disk", newWorld("pd.csi.storage.gke.io", volumeLabel(betaZone, "b__c")), affinity(term(in(zone, "b", "c")))},
		{"a non-zonal Azure disk", newWorld("disk.csi.azure.com", needs(in("topology.disk.csi.azure.com/zone", ""), onGone)),
			affinity(term(in("topology.disk.csi.azure.com/zone", "")))},
		{"retired keys", newWorld(ebs, needs(in(corev1.LabelFailureDomainBetaRegion, "r"), in(betaZone, "b"))),
			affinity(term(in(corev1.LabelTopologyRegion, "r"), in(zone, "b")))},
		{"a retired key beside a live pin", newWorld(topolvm, needs(in(betaZone, "a"), in(host, "live"))), affinity(term(in(zone, "a"), in(host, "live")))},
		{"a retired key beside a lost pin", newWorld(ebs, needs(in(betaZone, "b"), onGone)), affinity(term(in(zone, "b")))},
	} {
		t.Run(test.name, func(t *testing.T) {
			repairs := pins.Decide(test.world.view())
			if summary(repairs) != rewrite || repairs[0].Object() != "pv/pv" {
				t.Fatalf("got %+v", repairs)
			}
			if diff := cmp.Diff(test.want, repairs[0].NodeAffinity); diff != "" {
				t.Errorf("affinity (-want +got):\n%s", diff)
			}
		})
	}
}

func TestApplyGivesAReleasedClaimItsTemplatesClass(t *testing.T) {
	fallback := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{
		Name: "fallback", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
	}}
	for class, w := range map[string]*world{
		"class":    newWorld(topolvm),
		"scratch":  newWorld(topolvm, ephemeral("")),
		"fallback": newWorld(topolvm, with(fallback), func(w *world) { w.set.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = nil }),
	} {
		onClass("release")(w)
		selected("gone")(w)
		view := w.view()
		corrected := pins.Apply(view, pins.Decide(view))
		claim := corrected.Claims[cluster.Key{Namespace: "apps", Name: w.claim.Name}]
		if diff := cmp.Diff(objects.Claim("", "", class).Spec, claim.Spec); diff != "" || len(claim.Annotations) > 0 {
			t.Errorf("the new claim has %v and (-want +got):\n%s", claim.Annotations, diff)
		}
		if phase := corrected.Volumes["pv"].Status.Phase; phase != corev1.VolumeReleased {
			t.Errorf("the old volume is %s", phase)
		}
	}
}

func TestNodeLocal(t *testing.T) {
	for _, test := range []struct {
		world *world
		want  bool
	}{
		{newWorld(nfs), false},
		{newWorld(ebs), false},
		{newWorld(topolvm, terms(), onVolume("unpin")), true},
		{newWorld(stranger), true},
		{newWorld(linstor), true},
		{newWorld(nfs, attributes("server", "gone")), true},
		{newWorld(stranger, onVolume("unpin")), false},
		{newWorld(stranger, needs(in(zone, "a"))), false},
	} {
		if got := pins.NodeLocal(test.world.volume); got != test.want {
			t.Errorf("got %t for %v", got, test.world.volume)
		}
	}
}

func TestAShareThatTheSelectedNodeServesKeepsIt(t *testing.T) {
	for server, want := range map[string]bool{"worker-7": true, "filer": false} {
		w := newWorld(nfs, attributes("server", server), selected("worker-7"))
		if got := pins.KeepsNode(w.view(), w.volume); got != want {
			t.Errorf("served by %s, it keeps its node: %t", server, got)
		}
	}
}
