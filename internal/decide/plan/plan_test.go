package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/recovery"
)

// summary lists the nodes to add, as POOL+N or POOL/ZONE+N, and then counts the pods by reason.
func summary(made Plan) string {
	var parts []string
	for _, step := range made.ScaleUps {
		parts = append(parts, fmt.Sprintf("%s+%d", strings.TrimSuffix(step.Pool+"/"+step.Zone, "/"), step.Add))
	}
	counts := map[string]int{}
	for _, pod := range made.Pods {
		counts[pod.Reason]++
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s=%d", reason, counts[reason]))
	}
	return strings.Join(parts, " ")
}

type planCase struct {
	name    string
	want    string
	cluster []objects
}

func given(name, want string, cluster ...objects) planCase { return planCase{name, want, cluster} }

func check(t *testing.T, options Options, cases ...planCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := summary(Make(viewOf(c.cluster...), nil, options, now)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAZoneOutOfReachIsLeftToOtherPools(t *testing.T) {
	options := DefaultOptions()
	options.OutOfReach = map[string][]string{"small": {"b"}}
	small, zonal := aPool("small", "4", zones("a", "b")), pods("db", 1, "1", selecting(zoneKey, "b"))
	check(t, options,
		given("a larger pool has the zone", "large+1 NeedsNode=1", small, aPool("large", "8", zones("b")), zonal),
		given("none has", "PoolAtMaximum=1", small, zonal),
		given("another pod's node is not moved there", "small+1 NeedsNode=1 PoolAtMaximum=1", small, zonal, pods("web", 1, "1", priority(9))),
	)
}

func TestPacking(t *testing.T) {
	withGPU := func(p *poolStatus) { p.Template.Allocatable["nvidia.com/gpu"] = resource.MustParse("1") }
	check(t, DefaultOptions(),
		given("nothing is pending", "", fullNode("n", "a"), aPool("p", "4")),
		given("existing room comes first", "p+1 NeedsNode=1 RoomOnNode=2", aNode("n", "a"), aPool("p", "4"), pods("web", 3, "2")),
		given("small pods fill the gaps", "p+3 NeedsNode=6", aPool("p", "4"), pods("a", 3, "1"), pods("b", 3, "3")),
		given("a packing that first fit misses", "p+2 NeedsNode=6", aPool("p", "7"), pods("a", 2, "3"), pods("b", 4, "2")),
		given("and finds again on ordered nodes", "CapacityOnItsWay=6", aPool("p", "7", desired(2)), pods("a", 2, "3"), pods("b", 4, "2")),
		given("pods kept apart share with others", "p+4 NeedsNode=7", aPool("p", "4"), pods("a", 3, "1", apart(hostKey)), pods("b", 4, "2")),
		given("least waste for one pod", "small+1 NeedsNode=1", aPool("large", "16"), aPool("small", "2"), pods("web", 1, "1")),
		given("least waste for the batch", "ten+1 NeedsNode=3", aPool("six", "6"), aPool("ten", "10"), pods("web", 3, "3")),
		given("small nodes for pods kept apart", "small+4 NeedsNode=4", aPool("large", "4"), aPool("small", "2"), pods("web", 4, "1", apart(hostKey))),
		given("no GPU for a pod that wants none", "plain+1 NeedsNode=1", aPool("gpu", "2", withGPU), aPool("plain", "8"), pods("web", 1, "2")),
		given("a node for each GPU", "gpu+2 NeedsNode=2", aPool("gpu", "8", withGPU), pods("job", 2, "1", requesting("nvidia.com/gpu", "1"))),
		given("a scarce pool goes to the pod that needs it", "a+1 b+1 NeedsNode=2",
			aPool("a", "4", atMost(1)), aPool("b", "5"), pods("any", 1, "4"), pods("picky", 1, "3", selecting("pool", "a"))),
		given("a pod joins the pending one it needs", "p+2 NeedsNode=4",
			aPool("p", "4"), pods("app", 1, "2", beside("cache", hostKey)), pods("cache", 1, "2"), pods("other", 2, "2")),
		given("an absurd request", "TooLarge=1", aPool("p", "4"), pods("web", 1, "9E")),
	)
}

func TestChoiceOfPool(t *testing.T) {
	web, unreadable := pods("web", 2, "2"), aPool("a", "4")
	unreadable[0].(*api.ScalingPool).DecodeError = "bad quantity"
	check(t, DefaultOptions(),
		given("priority beats waste", "spot+1 NeedsNode=2", aPool("exact", "4"), aPool("spot", "16"), priorities("10: ['.*']\n50: ['^sp']"), web),
		given("the next pool takes over at the maximum", "a+1 b+1 NeedsNode=2", aPool("a", "2", atMost(1)), aPool("b", "3"), web),
		given("all at their maximum", "a+1 NeedsNode=1 PoolAtMaximum=1", aPool("a", "2", atMost(1)), web),
		given("a backed-off pool is left out", "PoolBackedOff=2", aPool("a", "4", backedOff(time.Minute)), web),
		given("untried pools come before failed ones", "b+1 NeedsNode=2", aPool("a", "4", backedOff(-time.Minute)), aPool("b", "16"), web),
		given("what a full pool failed to deliver is ordered again", "a+1 NeedsNode=2",
			aPool("a", "4", backedOff(-time.Minute), atMost(1), desired(1), func(p *poolStatus) { p.Unfilled = 1 }), web),
		given("a skipped pool", "PoolSkipped=2", aPool("a", "4", desired(3), func(p *poolStatus) { p.Skipped = "weighted" }), web),
		given("a pool that could not be read", "PoolSkipped=2", unreadable, web),
		given("a pool without a template", "PoolSkipped=2", aPool("a", "4", func(p *poolStatus) { p.Template = api.NodeTemplate{} }), web),
	)
	capped := DefaultOptions()
	capped.MaxNodesTotal = 3
	check(t, capped,
		given("the total includes nodes on their way", "p+1 CapacityOnItsWay=1 MaxNodesTotal=1 NeedsNode=1",
			fullNode("n", "a"), aPool("p", "4", desired(1)), pods("web", 3, "4")),
		given("few nodes left go to a large pool", "large+1 NeedsNode=4", fullNode("m", "a"), fullNode("n", "a"), aPool("large", "16"), aPool("small", "2"), pods("web", 4, "2")),
	)
}

func TestEqualPoolsGrowEvenly(t *testing.T) {
	lessMemory := func(p *poolStatus) { p.Template.Allocatable[corev1.ResourceMemory] = resource.MustParse("16200Mi") }
	a, b, c := aPool("a", "4"), aPool("b", "4", zones("b")), aPool("c", "4", zones("c"))
	web := pods("web", 6, "3", oneGi)
	check(t, DefaultOptions(),
		given("from zero", "a+2 b+2 c+2 NeedsNode=6", a, b, c, web),
		given("the smallest catches up", "a+4 b+2 NeedsNode=6", a, aPool("b", "4", zones("b"), member("m"), member("n")), fullNode("m", "b"), fullNode("n", "b"), web),
		given("machines of one type differ a little", "a+3 b+3 NeedsNode=6", a, aPool("b", "4", zones("b"), lessMemory), web),
		given("a larger type is not equal", "a+6 NeedsNode=6", a, aPool("b", "5", zones("b")), web),
		given("nor is on-demand to spot", "a+6 NeedsNode=6", aPool("a", "4", func(p *poolStatus) { p.Template.Labels["eks.amazonaws.com/capacityType"] = "SPOT" }), b, web),
		given("nor is a pool of lower priority", "b+6 NeedsNode=6", a, b, priorities("9: ['b']"), web),
		given("the others make up for a full one", "a+1 b+3 c+2 NeedsNode=6", aPool("a", "4", atMost(1)), b, c, web),
	)
}

func TestBalancing(t *testing.T) {
	db := slices.Concat(pods("db", 1, "1", mounting("data")), aDisk("data", in(ebsZoneKey, "c")))
	for name, c := range map[string]struct {
		cluster objects
		want    []Balancing
	}{
		"the cloud may fill two other zones first": {slices.Concat(db, aPool("p", "4", zones("a", "b", "c"))), []Balancing{{Pool: "p", Needed: 1, Machines: 3}}},
		"it can be asked for the zone":             {slices.Concat(db, aPool("p", "4", zones("a", "b", "c"), func(p *poolStatus) { p.AimsAtZones = true })), nil},
		"any zone will do":                         {slices.Concat(pods("web", 2, "3"), aPool("p", "4", zones("a", "b", "c"))), nil},
	} {
		if diff := cmp.Diff(c.want, Make(viewOf(c.cluster), nil, DefaultOptions(), now).Balancing); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestZones(t *testing.T) {
	wide := aPool("p", "4", zones("a", "b", "c"))
	azure := func(p *poolStatus) { p.Provider = "azure" }
	db := pods("db", 1, "1", mounting("data"))
	check(t, DefaultOptions(),
		given("any zone will do", "p+2 NeedsNode=2", wide, pods("web", 2, "3")),
		given("a disk needs its zone", "p/c+1 NeedsNode=1", wide, db, aDisk("data", in(ebsZoneKey, "c"))),
		given("a disk in every zone needs none", "p+1 NeedsNode=1", wide, db, aDisk("data", in(ebsZoneKey, "a", "b", "c"))),
		given("a disk in two of three needs one", "p/b+1 NeedsNode=1", wide, db, aDisk("data", in(ebsZoneKey, "b", "c"))),
		given("an earlier pod's node moves to the disk", "p/c+1 NeedsNode=2", wide, pods("web", 1, "1", priority(5)), db, aDisk("data", in(ebsZoneKey, "c"))),
		given("a machine in an unknown zone is no use to a disk", "p/c+1 NeedsNode=1", aPool("p", "4", zones("a", "c"), desired(1)), db, aDisk("data", in(ebsZoneKey, "c"))),
		given("one that was ordered there is", "CapacityOnItsWay=1", aPool("p", "4", zones("a", "c"), ordered(1, "c", 0)), db, aDisk("data", in(ebsZoneKey, "c"))),
		given("spread reaches zones without nodes", "p/a+1 p/b+1 p/c+1 NeedsNode=3", wide, pods("web", 3, "100m", spreadOver(zoneKey))),
		given("but not one that cannot grow", "a+1 NeedsNode=3", aPool("a", "4"), aPool("b", "4", zones("b"), atMost(0)), pods("web", 3, "100m", spreadOver(zoneKey))),
		given("one spread pod needs no zone", "p+1 NeedsNode=1", wide, pods("web", 1, "1", spreadOver(zoneKey))),
		given("spread makes up for running pods", "p/b+1 p/c+1 NeedsNode=4", wide, fullNode("m", "a"), fullNode("n", "b"), fullNode("o", "c"),
			pods("web", 4, "1", spreadOver(zoneKey)), pods("old", 2, "0", on("m"), func(p *corev1.Pod) { p.Labels["app"] = "web" })),
		given("a zone without a pool holds spread back", "a+1 NeedsNode=1 TopologySpread=2", aPool("a", "4"), fullNode("n", "b"), pods("web", 3, "1", spreadOver(zoneKey))),
		given("one pod a zone", "p/a+1 p/b+1 p/c+1 NeedsNode=3 PodAntiAffinity=1", wide, pods("web", 4, "1", apart(zoneKey))),
		given("a non-zonal scale set has the empty disk zone", "flat+1 NeedsNode=1",
			aPool("flat", "8", azure, zones()), aPool("zonal", "2", azure, zones("westeurope-1")), db, aDisk("data", in(azureDiskZoneKey, ""))),
		given("a driver's own zone key is learned", "p/c+1 NeedsNode=1", wide, db, aDisk("data", in("example.com/site", "c")),
			aNode("n", "a", func(n *corev1.Node) { n.Labels["example.com/site"] = "a" }), aCSINode("n", 9, "example.com/site")),
		given("or inferred without CSINodes", "p/c+1 NeedsNode=1", wide, db, aDisk("data", in("example.com/zone", "c")),
			aNode("n", "a", func(n *corev1.Node) { n.Labels["example.com/zone"] = "a" })),
	)
}

func TestCapacityOnItsWay(t *testing.T) {
	web := pods("web", 1, "3")
	const waits, buys = "CapacityOnItsWay=1", "p+1 NeedsNode=1"
	machine := func(instance api.Instance) objects { return aPool("p", "4", having(instance)) }
	joined := aPool("p", "4", member("n"))
	unlabelled := func(n *corev1.Node) { delete(n.Labels, ebsZoneKey) }
	db := slices.Concat(pods("db", 1, "1", mounting("data")), aDisk("data", in(ebsZoneKey, "a")))
	options := DefaultOptions()
	options.StartupTaints = []string{"example.com/warming"}
	check(t, options,
		given("a booting machine", waits, web, machine(api.Instance{State: api.InstanceStarting, FirstSeen: ago(time.Minute)})),
		given("an overdue machine", buys, web, machine(api.Instance{State: api.InstanceRunning, FirstSeen: ago(time.Hour)})),
		given("a failed machine", buys, web, machine(api.Instance{State: api.InstanceFailed})),
		given("a machine whose Node was deleted", buys, web, machine(api.Instance{State: api.InstanceRunning, NodeName: "gone"})),
		given("a machine with the provider ID of a dead Node", waits, web, aNode("n", "a", aged(time.Hour), ready(corev1.ConditionUnknown)),
			machine(api.Instance{ProviderID: "N", State: api.InstanceRunning, Ordered: true, FirstSeen: ago(time.Minute)})),
		given("the Node of a terminating machine", buys, web, aNode("n", "a"), machine(api.Instance{ProviderID: "N", State: api.InstanceTerminating})),
		given("a fresh order", waits, web, aPool("p", "4", ordered(1, "", time.Minute))),
		given("an overdue order", buys, web, aPool("p", "4", ordered(1, "", time.Hour))),
		given("size that a failure left unfilled", buys, web, aPool("p", "4", desired(1), backedOff(-time.Minute))),
		given("size that the scaler gave up on", buys, web, aPool("p", "4", desired(1), func(p *poolStatus) { p.Unfilled = 1 })),
		given("a new node that is not ready", waits, web, joined, aNode("n", "a", aged(time.Minute), ready(corev1.ConditionFalse))),
		given("a new node that died", buys, web, joined, aNode("n", "a", aged(time.Minute), ready(corev1.ConditionUnknown))),
		given("a startup taint", waits, web, joined, aNode("n", "a", aged(time.Minute), taintedBy("example.com/warming"))),
		given("a startup taint that stays", buys, web, joined, aNode("n", "a", aged(time.Hour), taintedBy("ebs.csi.aws.com/agent-not-ready"))),
		given("a cordoned node", buys, web, joined, aNode("n", "a", func(n *corev1.Node) { n.Spec.Unschedulable = true })),
		given("a CSI label to come", waits, db, joined, aNode("n", "a", aged(time.Minute), unlabelled)),
		given("a CSI label that never came", buys, db, aPool("p", "4", member("m"), member("n")), fullNode("m", "a"), aNode("n", "a", aged(time.Hour), unlabelled)),
		given("a GPU to come", waits, pods("job", 1, "1", requesting("nvidia.com/gpu", "1")), aNode("n", "a", aged(time.Minute)),
			aPool("p", "4", member("n"), func(p *poolStatus) { p.Template.Allocatable["nvidia.com/gpu"] = resource.MustParse("1") })),
		given("daemons yet to come to a new node", "p+1 CapacityOnItsWay=1 NeedsNode=1",
			pods("web", 2, "2"), aDaemonSet("agent", "1"), joined, aNode("n", "a", aged(time.Minute), ready(corev1.ConditionFalse))),
	)
}

func TestDaemons(t *testing.T) {
	web := pods("web", 2, "2")
	const shared, alone = "p+1 NeedsNode=2", "p+2 NeedsNode=2"
	agent := pods("agent", 1, "1", on("n"), ownedBy("DaemonSet", "agent"))
	check(t, DefaultOptions(),
		given("a DaemonSet takes its share", alone, web, aPool("p", "4"), aDaemonSet("agent", "1")),
		given("by its limit if it has no request", alone, web, aPool("p", "4"), aDaemonSet("agent", "1", func(p *corev1.Pod) {
			resources := &p.Spec.Containers[0].Resources
			resources.Limits, resources.Requests = resources.Requests, nil
		})),
		given("only where it runs", shared, web, aPool("p", "4"), aDaemonSet("agent", "1", selecting("pool", "other"))),
		given("in whichever zone the cloud picks", alone, web, aPool("p", "4", zones("a", "b")), aDaemonSet("agent", "1", selecting(zoneKey, "b"))),
		given("known only from its pod", alone, web, aPool("p", "4"), fullNode("n", "a"), agent),
		given("unless the pool's members have none", shared, web, aPool("p", "4", member("m")), fullNode("m", "a"), fullNode("n", "a"), agent),
		given("a member's static pod", alone, web, aPool("p", "4", member("n")), fullNode("n", "a"),
			pods("proxy", 1, "1", on("n"), func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })),
	)
}

func TestPodsThatAreTreatedApart(t *testing.T) {
	pool := aPool("p", "4")
	placeholder := slices.Concat(aNode("n", "a"), pods("placeholder", 1, "4", on("n"), priority(-100)))
	options := DefaultOptions()
	options.SchedulerNames = []string{"packing"}
	options.Withheld = map[cluster.Key]string{{Namespace: "apps", Name: "held-0"}: "Not now."}
	scheduledBy := func(name string) objects {
		return pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.SchedulerName = name })
	}
	check(t, options,
		given("an expendable pod", "Expendable=1", pool, pods("web", 1, "1", priority(-11))),
		given("one at the cutoff", "p+1 NeedsNode=1", pool, pods("web", 1, "1", priority(-10))),
		given("an expendable pod gives way", "PreemptsExpendable=1", pool, placeholder, pods("web", 1, "1")),
		given("but not to one that never preempts", "p+1 NeedsNode=1", pool, placeholder,
			pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) })),
		given("priority takes the last node", "p+1 NeedsNode=1 PoolAtMaximum=2", aPool("p", "4", atMost(1)), pods("a", 2, "2"), pods("b", 1, "3", priority(9))),
		given("a nomination", "Nominated=1", pool, fullNode("n", "a"), pods("web", 1, "1", nominated("n"))),
		given("holds its room", "p+1 NeedsNode=1 Nominated=1", pool, aNode("n", "a"), pods("a", 1, "4"), pods("b", 1, "1", nominated("n"))),
		given("and is void with its node", "p+1 NeedsNode=1", pool, pods("web", 1, "1", nominated("gone"))),
		given("a withheld pod", "Withheld=1", pool, pods("held", 1, "1")),
		given("does not take a node ordered for another", "CapacityOnItsWay=1 Withheld=1", aPool("p", "4", desired(1)), pods("held", 1, "4"), pods("web", 1, "3")),
		given("a gated pod", "SchedulingGated=1", pool, pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.SchedulingGates = make([]corev1.PodSchedulingGate, 1) })),
		given("a deleted pod", "PodDeleting=1", pool, pods("web", 1, "1", func(p *corev1.Pod) { p.DeletionTimestamp = new(ago(0)) })),
		given("resource claims", "NotModelled=1", pool, pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.ResourceClaims = make([]corev1.PodResourceClaim, 1) })),
		given("an unknown scheduler", "NotModelled=1", pool, scheduledBy("gang")),
		given("a known one", "p+1 NeedsNode=1", pool, scheduledBy("packing")),
		given("label keys that the API server has merged", "p+2 NeedsNode=2", pool, pods("web", 2, "1", apart(hostKey), func(p *corev1.Pod) {
			term := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
			p.Labels["revision"], term.MatchLabelKeys = "1", []string{"revision"}
			term.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "revision", Operator: metav1.LabelSelectorOpIn, Values: []string{"1"}}}
		})),
	)
}

func TestVolumes(t *testing.T) {
	pool, db := aPool("p", "4"), pods("db", 1, "1", mounting("data"))
	isDefault := func(c *storagev1.StorageClass) {
		c.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	}
	check(t, DefaultOptions(),
		given("a claim gets the default class", "p+1 NeedsNode=1", pool, db, aClaim("data"), aClass("gp3", ebs, isDefault)),
		given("or waits without one", "ClaimUnbound=1", pool, db, aClaim("data")),
		given("a volume reserved for the claim", "VolumeTopology=1", pool, db, aClaim("data"), build(
			aDisk("data", in(zoneKey, "b"))[1].(*corev1.PersistentVolume), []func(*corev1.PersistentVolume){func(v *corev1.PersistentVolume) { v.Status.Phase = "" }})),
		given("a lost volume", "VolumeMissing=1", pool, db, aDisk("data")[:1]),
		given("a claim that is being deleted", "ClaimUnusable=1", pool, db, aClaim("data", func(c *corev1.PersistentVolumeClaim) { c.DeletionTimestamp = new(ago(0)) })),
		given("a disk that has not detached counts", "p+1 NeedsNode=1", pool, db, aDisk("data"), aNode("n", "a"), aCSINode("n", 1), aDisk("old"), anAttachment("pv-old", "n")),
		given("a disk in use counts once", "RoomOnNode=1", pool, db, aDisk("data"), aNode("n", "a"), aCSINode("n", 1), pods("reader", 1, "1", on("n"), mounting("data"))),
		given("a claimed disk counts against an inline one", "p+1 NeedsNode=1", pool, aDisk("data"), aNode("n", "a"), aCSINode("n", 1),
			pods("reader", 1, "1", on("n"), mounting("data")), pods("old", 1, "1", func(p *corev1.Pod) {
				p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}}}}
			})),
		given("new nodes have a member's attach limit", "p+2 NeedsNode=2", aPool("p", "4", member("n")), fullNode("n", "a"), aCSINode("n", 1),
			pods("db", 2, "1", mounting("")), aDisk("db-0"), aDisk("db-1")),
		given("replicas share a new ReadWriteMany volume", "p+2 NeedsNode=2", pool, pods("web", 2, "3", mounting("data")), aClass("efs", "efs.csi.aws.com"),
			aClaim("data", ofClass("efs"), func(c *corev1.PersistentVolumeClaim) {
				c.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
			})),
	)
}

func TestNodesWaitForRepairs(t *testing.T) {
	view := viewOf(aNode("other", "b"), aPool("p", "4"), pods("db", 2, "3", mounting("")),
		aDisk("db-0", in(ebsZoneKey, "a"), in(hostKey, "gone")), aDisk("db-1", in(ebsZoneKey, "a")))
	made := Make(view, pins.Decide(view), DefaultOptions(), now)
	if diff := cmp.Diff([]ScaleUp{{Pool: "p", Add: 2, Ready: 1}}, made.ScaleUps); diff != "" {
		t.Error(diff)
	}
	if !made.Pods[0].AwaitsRepair || made.Pods[1].AwaitsRepair || !strings.HasPrefix(made.Pods[0].Message, "Once pv/pv-db-0 is repaired, ") {
		t.Errorf("only db-0 awaits a repair, but got %+v", made.Pods)
	}

	reports := recovery.Repairs(view, pins.Policy{Disabled: []pins.Action{pins.RewriteAffinity}}, now)
	stranded := Make(view, reports, DefaultOptions(), now).Pods[0]
	if stranded.Reason != ReasonVolumeStranded || stranded.Message != reports[0].Message || stranded.Fix != reports[0].Fix {
		t.Errorf("db-0 should carry the report %+v, but got %+v", reports[0], stranded)
	}
}

func TestWarnings(t *testing.T) {
	byTeam := func(p *corev1.Pod) {
		p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	}
	for want, cause := range map[string]objects{
		"are not a map from numbers": priorities("high: spot"),
		`Pattern "(" in ConfigMap`:   priorities("1: ['(']"),
		"no Namespace objects":       pods("other", 1, "1", apart(hostKey), byTeam),
	} {
		made := Make(viewOf(aPool("p", "4"), pods("web", 1, "1"), cause), nil, DefaultOptions(), now)
		if len(made.Warnings) != 1 || !strings.Contains(made.Warnings[0], want) || nodesAdded(made) != 1 {
			t.Errorf("want one node and a warning with %q, got %s and %q", want, summary(made), made.Warnings)
		}
	}
}
