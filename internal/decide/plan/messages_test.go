package plan

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestMessages(t *testing.T) {
	pool, db := aPool("p", "4"), pods("db", 1, "1", mounting("data"))
	for _, c := range []struct {
		cluster      []objects
		message, fix string
	}{
		{[]objects{aNode("n", "a"), aPool("p", "4", zones("a", "c")), db, aDisk("data", in(ebsZoneKey, "c"))},
			"The pod gets a new node in pool p and zone c, because no existing node open to it has topology.ebs.csi.aws.com/zone=c, which volume pv-data of claim data requires.", ""},
		{[]objects{fullNode("n", "a"), pool, pods("web", 3, "3")},
			"The pod gets a new node in pool p, because node n has less than the 3 cpu free that the pod requests.", ""},
		{[]objects{pool, db, aDisk("data", in(ebsZoneKey, "c"))},
			"No pool can run the pod: at best, a new node in pool p lacks topology.ebs.csi.aws.com/zone=c, which volume pv-data of claim data requires.",
			""},
		{[]objects{aPool("large", "8"), pool, aDaemonSet("agent", "500m"), pods("web", 2, "8", ownLabel, ownedBy("StatefulSet", "web"))},
			"No pool can run the pod: at best, a new node in pool large has 7500m cpu left after DaemonSets, and the pod requests 8.",
			""},
		{[]objects{aPool("my pool", "4", atMost(0)), pods("web", 2, "1")},
			"A new node in pool my pool could run the pod, but the pool is limited to a size of 0.",
			"aws autoscaling update-auto-scaling-group --auto-scaling-group-name 'my pool' --max-size 1"},
		{[]objects{aPool("set", "4", atMost(1), member("azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/set/virtualMachines/0"),
			func(p *poolStatus) { p.Provider, p.Instances[0].NodeName = "azure", "gone" }), pods("web", 3, "2")},
			"A new node in pool set could run the pod, but the pool is limited to a size of 1.",
			"az vmss update --ids /subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/set --set tags.max=3"},
		{[]objects{fullNode("n", "a"), pods("db", 1, "1", oneGi, mounting("data")), aDisk("data", in(zoneKey, "a", "b"))},
			"The pod needs a node with 1 cpu free, 1Gi memory free, topology.kubernetes.io/zone in (a, b), but node n has less than the 1 cpu free that the pod requests.", ""},
		{[]objects{aNode("n", "a", ready(corev1.ConditionUnknown)), pool, db, aDisk("data", in(hostKey, "n"))},
			"Volume pv-data of claim data ties the pod to node n, which has taint node.kubernetes.io/unreachable:NoSchedule, which the pod does not tolerate, so no new node would help.",
			""},
		{[]objects{pool, db, aClaim("data", ofClass("gp9"))},
			"Claim data asks for storage class gp9, which does not exist, so no node would help.", ""},
	} {
		for _, pod := range Make(viewOf(c.cluster...), nil, DefaultOptions(), now).Pods {
			if pod.Message != c.message || pod.Fix != c.fix {
				t.Errorf("pod %s:\n got %q, %q\nwant %q, %q", pod.Pod.Name, pod.Message, pod.Fix, c.message, c.fix)
			}
		}
	}
}

func TestPoolAnswers(t *testing.T) {
	view := viewOf(pods("web", 1, "3", selecting(zoneKey, "a")),
		aPool("failed", "4", backedOff(time.Minute)), aPool("small", "2"), aPool("wide", "4", zones("a", "b")),
		aPool("tainted", "4", func(p *poolStatus) {
			p.Template.Taints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
		}),
		aPool("yonder", "4", zones("b", "c")))
	const elsewhere = "a new node lacks topology.kubernetes.io/zone=a, which the pod's node selector requires"
	want := []PoolAnswer{
		{Pool: "failed", Why: "the pool is backed off after a failure (NoCapacity)"},
		{Pool: "small", Why: "a new node has 2 cpu, and the pod requests 3"},
		{Pool: "tainted", Why: "a new node has taint spot:NoSchedule, which the pod does not tolerate"},
		{Pool: "wide", Zone: "a", Helps: true, Why: "a new node can run the pod"},
		{Pool: "wide", Zone: "b", Why: elsewhere},
		{Pool: "yonder", Why: elsewhere},
	}
	if diff := cmp.Diff(want, Make(view, nil, DefaultOptions(), now).Pods[0].Pools); diff != "" {
		t.Error(diff)
	}
}
