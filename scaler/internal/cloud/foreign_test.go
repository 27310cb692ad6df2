package cloud_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud/cloudtest"
	"unmoor.io/unmoor/scaler/internal/config"
	"unmoor.io/unmoor/scaler/internal/pools"
	"unmoor.io/unmoor/test/lab/fakecloud"
)

// taggedPool is empty unless it has a Node here, or its machine runs elsewhere.
type taggedPool struct {
	name, owner, claimed     string
	node, elsewhere, hadNode bool
}

func (p taggedPool) add(rig *cloudtest.Rig, view *cluster.View, ownerTag, claimedTag string) {
	spec := fakecloud.Pool{Name: p.name, Max: 3, Undiscoverable: true, Tags: map[string]string{"found": "yes"}}
	for tag, name := range map[string]string{ownerTag: p.owner, claimedTag: p.claimed} {
		if key, value, _ := strings.Cut(strings.Replace(tag, "NAME", name, 1), "="); name != "" {
			spec.Tags[key] = value
		}
	}
	if p.node || p.elsewhere {
		spec.Desired = 1
	}
	read := rig.Add(spec)
	if p.node {
		view.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.name, CreationTimestamp: metav1.Now()}, Spec: corev1.NodeSpec{ProviderID: read.Machines[0].ProviderID}})
	}
	if p.hadNode {
		view.Add(&api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: p.name},
			Status: api.ScalingPoolStatus{Provider: rig.Fake.Name(), Revision: read.Revision, TemplateSource: api.TemplateFromMembers}})
	}
}

func TestOnlyThisClustersPoolsAreScaled(t *testing.T) {
	for name, test := range map[string]struct {
		// selected is the cluster that the selector names, and named the values of --nodes.
		selected, named string
		pools           []taggedPool
		scaled          string
	}{
		"a Node shows which is ours": {pools: []taggedPool{
			{name: "a", claimed: "prod", node: true}, {name: "b", claimed: "prod"}, {name: "c", claimed: "test"}, {name: "d", owner: "test", elsewhere: true}, {name: "e", owner: "prod"},
		}, scaled: "a b e"},
		"their pool has our discovery tag": {selected: "prod", pools: []taggedPool{{name: "a", claimed: "prod"}, {name: "b", owner: "test", claimed: "prod"}}, scaled: "a"},
		"our pool has their discovery tag": {selected: "prod", pools: []taggedPool{
			{name: "a", owner: "test", claimed: "prod", node: true}, {name: "b", owner: "prod", claimed: "prod"},
		}, scaled: "a"},
		"we have their selector": {selected: "prod", pools: []taggedPool{{name: "a", owner: "prod", claimed: "prod", elsewhere: true}, {name: "b", owner: "prod", claimed: "prod"}}},
		"nothing tells":          {pools: []taggedPool{{name: "a", owner: "prod"}, {name: "b", claimed: "prod"}, {name: "untagged"}}, scaled: "untagged"},
		"scaled to zero":         {pools: []taggedPool{{name: "a", owner: "prod", hadNode: true}, {name: "b", owner: "prod"}, {name: "c", owner: "test"}}, scaled: "a b"},
		"named":                  {named: "0:3:a", pools: []taggedPool{{name: "a", owner: "prod"}, {name: "b", owner: "test"}}, scaled: "a"},
		"named against a Node":   {named: "0:3:b", pools: []taggedPool{{name: "a", owner: "prod", node: true}, {name: "b", owner: "test"}}, scaled: "a"},
		"named, but at odds":     {named: "0:3:a 0:3:b", pools: []taggedPool{{name: "a", owner: "prod"}, {name: "b", owner: "test"}}},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, rig *cloudtest.Rig) {
				selector, ownerTag, claimedTag := "asg:tag=found=yes", "kubernetes.io/cluster/NAME=owned", "k8s.io/cluster-autoscaler/NAME=owned"
				if rig.Fake.Name() == clouds.Azure {
					selector, ownerTag, claimedTag = "label:found=yes,min=0,max=3", "Kubernetes.io_Cluster_NAME=owned", "cluster-autoscaler-name=NAME"
				}
				if test.selected != "" {
					selector += "," + strings.Replace(claimedTag, "NAME", test.selected, 1)
				}
				rig.Discover([]string{selector}, strings.Fields(test.named))
				view := cluster.NewView()
				for _, p := range test.pools {
					p.add(rig, view, ownerTag, claimedTag)
				}
				var scaled []string
				for _, object := range pools.Describe(rig.Fake.Name(), rig.All(), view, new(config.Default()), time.Now()) {
					if why := object.Status.Skipped; why == "" {
						scaled = append(scaled, object.Name)
					} else if !strings.Contains(why, "tagged for cluster") {
						t.Errorf("pool %s is skipped since %s", object.Name, why)
					}
				}
				equal(t, "pools that are scaled", strings.Join(scaled, " "), test.scaled)
			})
		})
	}
}
