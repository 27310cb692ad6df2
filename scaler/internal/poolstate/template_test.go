package poolstate

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/nodestate"
)

func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func taints(keys ...string) (taints []corev1.Taint) {
	for _, key := range keys {
		taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

func member(id, cpu, owner string, taintKeys ...string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-" + id, CreationTimestamp: metav1.NewTime(start), Labels: map[string]string{
			corev1.LabelHostname: "host-" + id, corev1.LabelTopologyZone: "a", "topology.topolvm.io/node": "node-" + id, "disk": "fast", "owner": owner,
		}},
		Spec: corev1.NodeSpec{ProviderID: strings.ToUpper("aws:///" + id), Taints: taints(taintKeys...)},
		Status: corev1.NodeStatus{
			Allocatable: resources("cpu", cpu, "nvidia.com/gpu", "0"),
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func TestLearning(t *testing.T) {
	pool := read(2, running("1"), running("2"))
	pool.Revision = "1"
	disks := []api.LocalStorage{{Class: "nvme", Count: 1}}
	pool.Template = api.NodeTemplate{LocalStorage: disks, Labels: map[string]string{"tagged": "only"}, Allocatable: resources("cpu", "4", "nvidia.com/gpu", "1")}
	nodes := nodestate.NewIndex(map[string]*corev1.Node{
		"node-1": member("1", "3900m", "ann", "team", "by-hand", "own-startup", "ebs.csi.aws.com/agent-not-ready"),
		"node-2": member("2", "3800m", "bob", "team", "own-startup", "ebs.csi.aws.com/agent-not-ready"),
	})
	drivers := map[string]*storagev1.CSINode{"node-2": {Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
		{Name: "ebs", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(25))}},
	}}}}
	s := fresh(pool)

	s.LearnTemplate(nodes, drivers, []string{"own-startup"}, at(10))
	check(t, "from young members", s.Template, api.NodeTemplate{
		Labels: map[string]string{"tagged": "only", "disk": "fast"}, Allocatable: resources("cpu", "3800m", "nvidia.com/gpu", "1"),
		AttachLimits: map[string]int32{"ebs": 25}, LocalStorage: disks,
	})

	mature := api.NodeTemplate{
		Labels: map[string]string{"disk": "fast"}, Taints: taints("team"), Allocatable: resources("cpu", "3800m"), AttachLimits: map[string]int32{"ebs": 25}, LocalStorage: disks,
	}
	s.LearnTemplate(nodes, drivers, []string{"own-startup"}, at(600))
	check(t, "from mature members", s.Template, mature)

	empty := pool
	empty.Machines = nil
	s = Resume(s.Object(), timing, at(700)).see(700, empty)
	s.LearnTemplate(nodestate.Index{}, nil, nil, at(700))
	check(t, "at zero after a restart", s.Template, mature)

	pool.Revision, pool.Machines[0].Outdated, pool.Machines[1].Outdated = "2", true, true
	s.see(800, pool).LearnTemplate(nodes, drivers, nil, at(800))
	check(t, "after a new launch template", s.Template, pool.Template)
}

func TestLabelsThatTheCloudHidesOutlastARevision(t *testing.T) {
	pool := read(1, running("1"))
	pool.Revision, pool.TemplateIncomplete = "1", true
	s := fresh(pool)
	s.LearnTemplate(nodestate.NewIndex(map[string]*corev1.Node{"node-1": member("1", "4", "ann", "team")}), nil, nil, at(600))

	pool.Revision, pool.Machines = "2", nil
	pool.Template = api.NodeTemplate{Labels: map[string]string{"disk": "slow"}, Allocatable: resources("cpu", "8")}
	check(t, "without a current member", s.see(700, pool).see(710, pool).Template, api.NodeTemplate{
		Labels: map[string]string{"disk": "slow", "owner": "ann"}, Taints: taints("team"), Allocatable: resources("cpu", "8"),
	})

	pool.Machines = append(pool.Machines, running("2"))
	s.see(800, pool).LearnTemplate(nodestate.NewIndex(map[string]*corev1.Node{"node-2": member("2", "8", "bob")}), nil, nil, at(800))
	check(t, "with one", s.Template, api.NodeTemplate{Labels: map[string]string{"disk": "fast", "owner": "bob"}, Allocatable: resources("cpu", "8")})
}
