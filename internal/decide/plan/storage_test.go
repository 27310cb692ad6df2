package plan

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"unmoor.io/unmoor/internal/api"
)

const lvm = "topolvm.io"

func sized(amount string) func(*corev1.PersistentVolumeClaim) {
	return func(c *corev1.PersistentVolumeClaim) {
		c.CreationTimestamp, c.Spec.AccessModes = ago(2*time.Hour), []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		c.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(amount)}
	}
}

// claimants are small pods, each with an unbound claim of the class "local".
func claimants(count int, amount string) objects {
	made := pods("db", count, "100m", mounting(""))
	for _, pod := range made {
		made = append(made, aClaim(pod.GetName(), ofClass("local"), sized(amount))...)
	}
	return made
}

// aLocalVolume is of the class "local", and bound unless changed.
func aLocalVolume(name, node, amount string, changes ...func(*corev1.PersistentVolume)) objects {
	return build(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: "local", Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(amount)},
			AccessModes:  []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: allOf(in(hostKey, node))}, ClaimRef: &corev1.ObjectReference{Name: "other"},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}, changes)
}

func available(v *corev1.PersistentVolume) {
	v.Spec.ClaimRef, v.Status.Phase = nil, corev1.VolumeAvailable
}

func declaring(count int32, amount string) func(*poolStatus) {
	return func(p *poolStatus) {
		p.Template.LocalStorage = []api.LocalStorage{{Class: "local", Count: count, Size: resource.MustParse(amount)}}
	}
}

func aCSIDriver(name string, spec storagev1.CSIDriverSpec) objects {
	return objects{&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}}
}

func aCapacity(key, value, amount string, changes ...func(*storagev1.CSIStorageCapacity)) objects {
	return build(&storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Namespace: "storage", Name: value}, StorageClassName: "local",
		NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}, Capacity: new(resource.MustParse(amount)),
	}, changes)
}

func TestStorageCapacity(t *testing.T) {
	class := slices.Concat(aClass("local", lvm), aCSIDriver(lvm, storagev1.CSIDriverSpec{StorageCapacity: new(true)}))
	node, joined, empty := aNode("n", "a", aged(24*time.Hour)), aPool("p", "4", member("n")), aPool("p", "4")
	free := func(amount string) objects { return aCapacity(hostKey, "n", amount) }
	twoClaims := slices.Concat(pods("db", 1, "1", mounting("data"), mounting("wal")), aClaim("data", ofClass("local"), sized("6Gi")), aClaim("wal", ofClass("local"), sized("6Gi")))
	check(t, DefaultOptions(),
		given("the node has enough", "RoomOnNode=1", class, node, free("10Gi"), claimants(1, "10Gi")),
		given("it has too little", "NoStorageCapacity=1", class, node, free("9Gi"), claimants(1, "10Gi")),
		given("it publishes none", "NoStorageCapacity=1", class, node, claimants(1, "10Gi")),
		given("the driver does not ask for the check", "RoomOnNode=1", aClass("local", lvm), node, free("1Gi"), claimants(1, "10Gi")),
		given("the largest volume is what counts", "NoStorageCapacity=1", class, node, claimants(1, "10Gi"),
			aCapacity(hostKey, "n", "50Gi", func(c *storagev1.CSIStorageCapacity) { c.MaximumVolumeSize = new(resource.MustParse("5Gi")) })),
		given("a pod's claims add up", "NoStorageCapacity=1", class, node, free("10Gi"), twoClaims),
		given("a free volume needs none", "RoomOnNode=1", class, node, free("1Gi"), aLocalVolume("v", "n", "10Gi", available), claimants(1, "10Gi")),
		given("a new node has what a member has, free and used", "p+2 NeedsNode=4", class, node, joined, free("10Gi"), aLocalVolume("v", "n", "90Gi"), claimants(4, "50Gi")),
		given("and no more", "NoStorageCapacity=1", class, node, joined, free("10Gi"), aLocalVolume("v", "n", "90Gi"), claimants(1, "200Gi")),
		given("pods' claims add up", "p+2 NeedsNode=2 RoomOnNode=1", class, node, joined, free("100Gi"), claimants(3, "60Gi")),
		given("what fills the member is not known", "p+1 NeedsNode=1", class, node, joined, free("1Gi"), claimants(1, "10Gi")),
		given("a member has joined since, and fell short", "NoStorageCapacity=1", class, aNode("n", "a", aged(time.Hour)), joined, free("1Gi"), claimants(1, "10Gi")),
		given("the members have no such storage", "NoStorageCapacity=1", class, node, joined, claimants(1, "10Gi")),
		given("a young member has yet to publish", "RoomOnNode=1", class, aNode("n", "a", aged(time.Minute)), joined, claimants(1, "10Gi")),
		given("a pool at zero is assumed to fit", "p+1 NeedsNode=3", class, empty, claimants(3, "60Gi")),
		given("unless a tag says what it brings", "p+3 NeedsNode=3", class, aPool("p", "4", declaring(2, "50Gi")), claimants(3, "60Gi")),
		given("machines on their way bring it too", "CapacityOnItsWay=3", class, aPool("p", "4", declaring(2, "50Gi"), desired(3)), claimants(3, "60Gi")),
		given("a zone's storage is full", "p/b+1 NeedsNode=1", class, aPool("p", "4", zones("a", "b")), aCapacity(zoneKey, "a", "1Gi"), claimants(1, "10Gi")),
	)
}

func TestStaticLocalVolumesComeWithNodes(t *testing.T) {
	class := aClass("local", volumehelpers.NotSupportedProvisioner)
	node, joined, used := aNode("n", "a"), aPool("p", "4", member("n")), aLocalVolume("v", "n", "10Gi")
	three := slices.Concat(aPool("p", "4", member("l"), member("m"), member("n")), aNode("l", "a"), aNode("m", "a"), node)
	block := func(v *corev1.PersistentVolume) { v.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }
	check(t, DefaultOptions(),
		given("one for each node", "p+2 NeedsNode=2", class, node, joined, used, claimants(2, "10Gi")),
		given("a free one comes first", "p+1 NeedsNode=2 RoomOnNode=1", class, node, joined, used, aLocalVolume("w", "n", "10Gi", available), claimants(3, "10Gi")),
		given("they are too small", "NoFreeVolume=1", class, node, joined, used, claimants(1, "11Gi")),
		given("they are block devices", "NoFreeVolume=1", class, node, joined, aLocalVolume("v", "n", "10Gi", block), claimants(1, "10Gi")),
		given("only one of three members has one", "NoFreeVolume=1", class, three, used, claimants(1, "10Gi")),
		given("only one of three has none", "p+1 NeedsNode=1", class, three, used, aLocalVolume("w", "m", "10Gi"), claimants(1, "10Gi")),
		given("only the pool that has them grows", "p+1 NeedsNode=1", class, node, joined, used, aPool("cheap", "1"), claimants(1, "10Gi")),
		given("a young member has yet to publish its own", "p+1 NeedsNode=1 RoomOnNode=1", class, node, aNode("m", "a", aged(time.Minute)),
			aPool("p", "4", member("m"), member("n")), used, claimants(2, "10Gi")),
		given("a pool at zero brings none", "NoFreeVolume=1", class, aPool("p", "4"), claimants(1, "10Gi")),
		given("unless a tag says so", "p+2 NeedsNode=3", class, aPool("p", "4", zones("a", "b"), declaring(2, "10Gi")), claimants(3, "10Gi")),
		given("pods that share a claim share its node", "p+1 NeedsNode=1 VolumeInUse=1", class, aPool("p", "4", declaring(1, "10Gi")),
			pods("web", 2, "3", mounting("data")), aClaim("data", ofClass("local"), sized("1Gi"))),
	)
}

func TestDrivers(t *testing.T) {
	db, joined := slices.Concat(pods("db", 1, "1", mounting("data")), aDisk("data")), aPool("p", "4", member("n"))
	bare := func(name string) objects {
		return objects{&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	}
	prevents := aCSIDriver(ebs, storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: new(true)})
	unlabelled := func(n *corev1.Node) { delete(n.Labels, ebsZoneKey) }
	check(t, DefaultOptions(),
		given("the pool's members lack the driver", "DriverMissing=1", db, joined, fullNode("n", "a"), bare("n")),
		given("another pool's have it", "q+1 NeedsNode=1", db, joined, fullNode("n", "a"), bare("n"), aPool("q", "8", member("m")), fullNode("m", "a"), aCSINode("m", 9)),
		given("only a young member lacks it", "p+1 NeedsNode=1", db, joined, fullNode("n", "a", aged(time.Minute)), bare("n")),
		given("the members lack its zone label", "VolumeTopology=1", pods("db", 1, "1", mounting("data")), aDisk("data", in(ebsZoneKey, "a")), joined, aNode("n", "a", unlabelled)),
		given("a provisioner that is no CSI driver", "p+1 NeedsNode=1", aClass("local", "rancher.io/local-path"), claimants(1, "1Gi"), joined, fullNode("n", "a"), bare("n")),
		given("the scheduler does not look for it", "RoomOnNode=1", db, aNode("n", "a"), bare("n")),
		given("unless the driver asks", "DriverMissing=1", db, prevents, aNode("n", "a"), bare("n")),
		given("so a node that has it is found", "RoomOnNode=1", db, prevents, aNode("m", "a"), bare("m"), aNode("n", "a"), aCSINode("n", 9)),
		given("and a young member is waited for", "CapacityOnItsWay=1", db, prevents, joined, aNode("n", "a", aged(time.Minute)), bare("n")),
	)
}

func TestAClaimThatNamesAVolume(t *testing.T) {
	db, volume := slices.Concat(pods("db", 1, "1", mounting("data")), aPool("p", "4")), aLocalVolume("v", "n", "10Gi", available, func(v *corev1.PersistentVolume) { v.Spec.NodeAffinity = nil })
	naming := func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = "v" }
	check(t, DefaultOptions(),
		given("is about to bind", "p+1 NeedsNode=1", db, volume, aClaim("data", naming, ofClass("local"), sized("10Gi"))),
		given("of another class", "ClaimUnusable=1", db, volume, aClaim("data", naming, ofClass("gp3"), sized("10Gi"))),
		given("that is too small", "ClaimUnusable=1", db, volume, aClaim("data", naming, ofClass("local"), sized("11Gi"))),
	)
}

func TestNodeFeaturesAndDevices(t *testing.T) {
	needy := pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.HostNetwork, p.Spec.HostUsers = true, new(false) })
	declares := func(n *corev1.Node) { n.Status.DeclaredFeatures = []string{"UserNamespacesHostNetworkSupport"} }
	devices := objects{&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new("example.com/gpu")}}}
	job := pods("job", 1, "1", requesting("example.com/gpu", "1"))
	check(t, DefaultOptions(),
		given("no node declares the feature", "NodeFeatureMissing=1", needy, aNode("n", "a")),
		given("one does", "RoomOnNode=1", needy, aNode("m", "a"), aNode("n", "a", declares)),
		given("the pool's members do not", "NodeFeatureMissing=1", needy, aNode("n", "a"), aPool("p", "4", member("n"))),
		given("its newest does", "p+1 NeedsNode=1", needy, aNode("m", "a"), fullNode("n", "a", declares, aged(time.Hour)), aPool("p", "4", member("m"), member("n"))),
		given("a DeviceClass stands for the resource", "NotModelled=1", devices, job, aNode("n", "a")),
		given("by its own name", "NotModelled=1", devices, pods("job", 1, "1", requesting("deviceclass.resource.kubernetes.io/gpu", "1"))),
		given("a device plugin offers it too", "RoomOnNode=1", devices, job,
			aNode("n", "a", func(n *corev1.Node) { n.Status.Allocatable["example.com/gpu"] = resource.MustParse("1") })),
	)
}
