package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/decide/pins"
)

const schedulerSays = "0/1 nodes are available: 1 node(s) failed the licence check."

func unschedulable(age time.Duration) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: ago(age), Message: schedulerSays,
		}}
	}
}

func TestTheSchedulerIsBelieved(t *testing.T) {
	refused, node := pods("web", 1, "1", unschedulable(time.Hour)), aNode("n", "a")
	justReady := func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(time.Second)}}
	}
	replaced := aDisk("data")
	replaced[1].SetCreationTimestamp(ago(time.Second))
	check(t, DefaultOptions(),
		given("it has had time", "SchedulerRefuses=1", node, aPool("p", "4"), refused),
		given("it does not preempt either", "SchedulerRefuses=1", node, pods("spare", 1, "4", on("n"), priority(-100)), refused),
		given("it has only begun", "RoomOnNode=1", node, pods("web", 1, "1", unschedulable(time.Minute))),
		given("the node is new", "RoomOnNode=1", aNode("n", "a", aged(time.Second)), refused),
		given("the node has just come back", "RoomOnNode=1", aNode("n", "a", justReady), refused),
		given("the volume has just been replaced", "RoomOnNode=1", node, replaced, pods("db", 1, "1", mounting("data"), unschedulable(time.Hour))),
		given("it is making room", "Nominated=1", node, pods("web", 1, "1", unschedulable(time.Hour), nominated("n"))),
		given("the planner agrees with it", "p+1 NeedsNode=1", fullNode("n", "a"), aPool("p", "4"), refused),
		given("a new node will even out the spread", "p+1 NeedsNode=1 RoomOnNode=1", node, fullNode("m", "b"), aPool("p", "1", zones("b")),
			pods("old", 1, "0", on("n"), func(p *corev1.Pod) { p.Labels["app"] = "web" }), pods("web", 2, "1", spreadOver(zoneKey), unschedulable(time.Hour))),
	)

	if got := Make(viewOf(node, refused), nil, DefaultOptions(), now).Pods[0]; got.Verdict != Blocked || got.Node != "" || !strings.Contains(got.Message, `"`+schedulerSays+`"`) {
		t.Errorf("want the scheduler's own words, got %+v", got)
	}
	view := viewOf(node, pods("db", 1, "1", mounting("data"), unschedulable(time.Hour)), aDisk("data", in(ebsZoneKey, "a"), in(hostKey, "gone")))
	if got := Make(view, pins.Decide(view), DefaultOptions(), now).Pods[0]; got.Verdict != FitsNode || !got.AwaitsRepair {
		t.Errorf("a pod is rightly refused until its repair lands, but got %+v", got)
	}
}

func TestCulprits(t *testing.T) {
	db := pods("db", 1, "1", mounting("data"))
	diskIn := func(zone string) objects { return aDisk("data", in(ebsZoneKey, zone)) }
	cordoned := func(n *corev1.Node) { n.Spec.Unschedulable = true }
	asWeb := func(p *corev1.Pod) { p.Labels["app"] = "web" }
	port := func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }
	once := aDisk("data")
	once[0].(*corev1.PersistentVolumeClaim).Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	for _, c := range []struct {
		name    string
		cluster []objects
		want    PodPlan
	}{
		{"the zone's only node is full", []objects{aNode("m", "a"), fullNode("n", "b"), db, diskIn("b")},
			PodPlan{Reason: ReasonNoRoom, Message: "node n has less than the 1 cpu", Zones: []string{"b"}, NodesAtFault: []string{"n"}, WantsNode: true}},
		{"and no pool is there", []objects{aPool("p", "4"), fullNode("n", "b"), db, diskIn("b")},
			PodPlan{Reason: ReasonVolumeTopology, Message: "Node n has less than the 1 cpu", Zones: []string{"b"}, NodesAtFault: []string{"n"}, WantsNode: true}},
		{"one is full and one cordoned", []objects{aNode("m", "b", cordoned), fullNode("n", "b"), db, diskIn("b")},
			PodPlan{Reason: ReasonNoRoom, Message: "node m has taint node.kubernetes.io/unschedulable", Fix: "kubectl uncordon m", Zones: []string{"b"}, NodesAtFault: []string{"m", "n"}, WantsNode: true}},
		{"uncordoning a dead node is no cure", []objects{aNode("n", "b", cordoned, ready(corev1.ConditionUnknown)), db, diskIn("b")},
			PodPlan{Reason: ReasonTaint, Message: "node n has taint node.kubernetes.io/unreachable", Zones: []string{"b"}, NodesAtFault: []string{"n"}, WantsNode: true}},
		{"the zone has no node", []objects{aNode("m", "a", taintedBy("x")), db, diskIn("b")},
			PodPlan{Reason: ReasonVolumeTopology, Message: "zone=b, which volume pv-data", Zones: []string{"b"}, WantsNode: true}},
		{"many nodes are full", []objects{fullNode("k", "a"), fullNode("l", "a"), fullNode("m", "a"), fullNode("n", "a"), fullNode("o", "a"), pods("web", 1, "1")},
			PodPlan{Reason: ReasonNoRoom, Message: "(likewise l, m, …)", NodesAtFault: []string{"k", "l", "m"}, WantsNode: true}},
		{"a tainted node counts in the spread", []objects{aNode("m", "a"), aNode("n", "a", taintedBy("x")), pods("old", 1, "1", on("m"), asWeb), pods("web", 1, "1", spreadOver(hostKey))},
			PodPlan{Reason: ReasonTopologySpread, Message: "node n in zone a holds the spread's minimum down, yet has taint x:NoSchedule", NodesAtFault: []string{"m", "n"}, WantsNode: true}},
		{"a pod in the zone is to be avoided", []objects{aNode("m", "a"), aNode("n", "a"), pods("old", 1, "1", on("n"), asWeb), pods("web", 1, "1", apart(zoneKey))},
			PodPlan{Reason: ReasonPodAntiAffinity, Message: "namely apps/old-0", NodesAtFault: []string{"m", "n"}, WantsNode: true}},
		{"but not one in another zone", []objects{aNode("k", "b", taintedBy("x")), aNode("m", "a"), aNode("n", "a"),
			pods("far", 1, "1", on("k"), asWeb), pods("old", 1, "1", on("n"), asWeb), pods("web", 1, "1", apart(zoneKey))},
			PodPlan{Reason: ReasonPodAntiAffinity, Message: "namely apps/old-0", NodesAtFault: []string{"k", "m", "n"}, WantsNode: true}},
		{"another pod avoids this one", []objects{aNode("n", "a"), pods("a", 1, "1", on("n")), pods("old", 1, "1", on("n"), asWeb, apart(hostKey)), pods("web", 1, "1")},
			PodPlan{Reason: ReasonPodAntiAffinity, Message: "namely apps/old-0", NodesAtFault: []string{"n"}, WantsNode: true}},
		{"a port is taken", []objects{aNode("n", "a"), pods("old", 1, "1", on("n"), port), pods("web", 1, "1", port)},
			PodPlan{Reason: ReasonHostPort, Message: "namely apps/old-0", NodesAtFault: []string{"n"}, WantsNode: true}},
		{"a claim is taken", []objects{aNode("n", "a"), pods("old", 1, "1", on("n"), mounting("data")), db, once},
			PodPlan{Reason: ReasonVolumeInUse, Message: "pod old-0 on node n has it"}},
		{"the volume's node is cordoned", []objects{aNode("m", "a"), aNode("n", "a", cordoned), db, aDisk("data", in(hostKey, "n"))},
			PodPlan{Reason: ReasonTiedToNode, Message: "ties the pod to node n", Fix: "kubectl uncordon n", NodesAtFault: []string{"n"}}},
		{"pod and disk are in different zones", []objects{aNode("m", "a"), aPool("p", "4"), pods("db", 1, "1", mounting("data"), selecting(zoneKey, "a")), diskIn("b")},
			PodPlan{Reason: ReasonConflictingRules, Message: "zone=a, but volume pv-data of claim data requires topology.ebs.csi.aws.com/zone=b"}},
		{"two disks are", []objects{aNode("m", "a"), pods("db", 1, "1", mounting("data"), mounting("wal")), diskIn("a"), aDisk("wal", in(zoneKey, "b", "c"))},
			PodPlan{Reason: ReasonConflictingRules, Message: "but volume pv-wal"}},
		{"a label that only sounds like a zone", []objects{aNode("m", "a"), pods("db", 1, "1", mounting("data"), selecting("example.com/zone", "dmz")), diskIn("a")},
			PodPlan{Reason: ReasonNodeSelector, Message: "example.com/zone=dmz", Zones: []string{"a"}, WantsNode: true}},
		{"another scheduler", []objects{aNode("m", "a"), pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.SchedulerName = "hub" })},
			PodPlan{Reason: ReasonNotModelled, Message: "--scheduler-name=hub"}},
	} {
		got := Make(viewOf(c.cluster...), nil, DefaultOptions(), now).Pods[0]
		if got.Verdict != Blocked || got.Reason != c.want.Reason || !strings.Contains(got.Message, c.want.Message) || got.Fix != c.want.Fix ||
			got.WantsNode != c.want.WantsNode || !slices.Equal(got.Zones, c.want.Zones) || !slices.Equal(got.NodesAtFault, c.want.NodesAtFault) {
			t.Errorf("%s:\n got %+v\nwant %+v", c.name, got, c.want)
		}
	}
}

// Whatever the pools can or cannot do, the answer names what keeps the pod off the nodes that exist.
func TestTheObjectAtFaultIsNamed(t *testing.T) {
	cordoned := func(n *corev1.Node) { n.Spec.Unschedulable = true }
	asWeb := func(p *corev1.Pod) { p.Labels["app"] = "web" }
	port := func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }
	web, joiner := pods("web", 1, "1"), pods("web", 1, "1", beside("cache", hostKey))
	var setAside objects
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		setAside = append(setAside, aNode(key, "a", taintedBy("team-"+key))...)
	}
	for name, c := range map[string]struct {
		cluster   []objects
		says, fix string
	}{
		"a startup taint among lasting ones": {[]objects{setAside, aNode("n", "a", taintedBy("x/agent-not-ready")), web}, "an agent lifts x/agent-not-ready", ""},
		"a toleration that misses": {[]objects{aNode("n", "a", taintedBy("x")), pods("web", 1, "1", func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "x", Value: "y"}} })},
			"its toleration of x has another value", ""},
		"a cordon":                      {[]objects{setAside, aNode("n", "a", cordoned), web}, "n has taint node.kubernetes.io/unschedulable", "kubectl uncordon n"},
		"on a node that is full anyway": {[]objects{fullNode("n", "a", cordoned), web}, "n has taint", ""},
		"on one that is being removed":  {[]objects{aNode("n", "a", cordoned, taintedBy("ToBeDeletedByClusterAutoscaler")), web}, "ToBeDeletedByClusterAutoscaler", ""},
		"a port":                        {[]objects{aNode("n", "a"), pods("old", 1, "1", on("n"), port), pods("web", 1, "1", port)}, "apps/old-0 on node n", ""},
		"a pod in the zone":             {[]objects{aNode("m", "a"), fullNode("n", "a"), pods("old", 1, "0", on("n"), asWeb), pods("web", 1, "1", apart(zoneKey))}, "zone=a with a pod", ""},
		"the partner's node is cordoned": {[]objects{aNode("k", "a", cordoned), aNode("m", "a"), aNode("n", "a", cordoned), pods("cache", 1, "1", on("n")), joiner},
			"join pod apps/cache-0 on node n", "kubectl uncordon n"},
		"or full": {[]objects{fullNode("m", "a"), fullNode("n", "a"), pods("cache", 1, "0", on("n")), joiner}, "cache-0 on node n; node n in zone a has less than", ""},
		"the partner's zone is cordoned": {[]objects{aNode("m", "a"), aNode("n", "b", cordoned), pods("cache", 1, "1", on("n")), pods("web", 1, "1", beside("cache", zoneKey))},
			"node n in zone b has taint", "kubectl uncordon n"},
		"the partner has none": {[]objects{aNode("n", "a"), pods("cache", 1, "64"), joiner}, "apps/cache-0, which has no node", ""},
	} {
		for state, pool := range map[string]objects{"none": nil, "free": aPool("p", "4"), "backed off": aPool("p", "4", backedOff(time.Minute)), "small": aPool("p", "500m")} {
			all := Make(viewOf(append(c.cluster, pool)...), nil, DefaultOptions(), now).Pods
			if got := all[len(all)-1]; !strings.Contains(got.Message, c.says) || got.Verdict == Blocked && got.Fix != c.fix {
				t.Errorf("%s, pool %s: got %q, %q", name, state, got.Message, got.Fix)
			}
		}
	}
}

func TestTheMissingTagIsNamed(t *testing.T) {
	const aws = "of p do get %s, give that pool the tag k8s.io/cluster-autoscaler/node-template/%s/%[1]s."
	team, empty := pods("web", 1, "1", selecting("example.com/my_team", "data")), aPool("p", "4")
	for want, cluster := range map[string][]objects{
		fmt.Sprintf(aws, "example.com/my_team", "label"): {aPool("busy", "4", member("n")), aNode("n", "a"), empty, team},
		fmt.Sprintf(aws, "nvidia.com/gpu", "resources"):  {empty, pods("web", 1, "1", requesting("nvidia.com/gpu", "1"))},
		fmt.Sprintf(aws, "example.com/rack", "label"):    {empty, pods("db", 1, "1", mounting("data")), aDisk("data", in("example.com/rack", "r1"))},
		fmt.Sprintf(aws, "ssd", "storage"):               {empty, pods("db", 1, "1", mounting("data")), aClaim("data", ofClass("ssd")), aClass("ssd", "kubernetes.io/no-provisioner")},
		"node-template_label_example.com_my~2team.":      {aPool("p", "4", func(p *poolStatus) { p.Provider = "azure" }), team},
		"which the pod's node selector requires.":        {aPool("p", "4", member("n")), aNode("n", "a"), team},
	} {
		if got := Make(viewOf(cluster...), nil, DefaultOptions(), now).Pods[0].Message; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}
