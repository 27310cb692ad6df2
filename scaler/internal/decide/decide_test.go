package decide

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/scaler/internal/cloud"
	"unmoor.io/unmoor/scaler/internal/poolstate"
)

// says checks a reason: empty if want is, and otherwise containing it.
func says(t *testing.T, name, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func podOf(owner string, changes ...func(*cluster.Pod)) *cluster.Pod {
	pod := &cluster.Pod{
		Key: cluster.Key{Namespace: "shop", Name: "web"}, UID: "web", Shape: &cluster.Shape{Labels: map[string]string{"app": "web"}},
		Annotations: map[string]string{}, Created: now.Add(-time.Hour), UnschedulableSince: now.Add(-time.Hour),
	}
	if owner != "" {
		pod.Owner = &metav1.OwnerReference{Kind: owner, UID: types.UID(owner)}
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func annotated(key, value string) func(*cluster.Pod) {
	return func(pod *cluster.Pod) { pod.Annotations[key] = value }
}

func TestWhichPodsKeepTheirNode(t *testing.T) {
	scratch := func(pod *cluster.Pod) { pod.LocalVolumes = []string{"tmp", "cache"} }
	system := func(pod *cluster.Pod) { pod.Namespace = "kube-system" }
	budget := func(namespace string, allowed int32) []policyv1.PodDisruptionBudget {
		return []policyv1.PodDisruptionBudget{{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "keep"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
		}}
	}
	for name, c := range map[string]struct {
		pod     *cluster.Pod
		budgets []policyv1.PodDisruptionBudget
		want    string
	}{
		"replicated":             {podOf("ReplicaSet"), nil, ""},
		"bare":                   {podOf(""), nil, "no controller"},
		"bare but safe":          {podOf("", annotated(safeToEvict, "true")), nil, ""},
		"not safe":               {podOf("Job", annotated(safeToEvict, "false")), nil, "safe-to-evict"},
		"do not disrupt":         {podOf("Job", annotated(doNotDisrupt, "true")), nil, "do-not-disrupt"},
		"daemon with local data": {podOf("DaemonSet", scratch, system), nil, ""},
		"static":                 {podOf("", annotated(corev1.MirrorPodAnnotationKey, "x")), nil, ""},
		"local storage":          {podOf("Job", scratch, annotated(safeLocalVolumes, "tmp")), nil, "local volume cache"},
		"safe local storage":     {podOf("Job", scratch, annotated(safeLocalVolumes, "tmp, cache")), nil, ""},
		"budget used up":         {podOf("Job", annotated(safeToEvict, "true")), budget("shop", 0), "PodDisruptionBudget keep"},
		"another's budget":       {podOf("Job"), budget("other", 0), ""},
		"system":                 {podOf("Job", system), nil, "system pod"},
		"system with a budget":   {podOf("Job", system), budget("kube-system", 1), ""},
	} {
		rules, pods := DrainRules{SkipLocalStorage: true, SkipSystemPods: true}, []*cluster.Pod{c.pod}
		says(t, name, rules.Unmovable(pods)+rules.BlockedByBudget(pods, c.budgets), c.want)
	}
}

func TestWithhold(t *testing.T) {
	unmarked := func(pod *cluster.Pod) { pod.UnschedulableSince = time.Time{} }
	recent := func(pod *cluster.Pod) { pod.UnschedulableSince = now.Add(-time.Second) }
	mounts := func(pod *cluster.Pod) { pod.Claims = []cluster.PodClaim{{Name: "data"}} }
	bought := func(launches int, ago time.Duration) ScaleUpPolicy {
		return ScaleUpPolicy{LaunchHistory: map[types.UID]LaunchHistory{"web": {Launches: launches, Time: now.Add(-ago)}}}
	}
	own := podOf("Job").Namespace
	promised := func(namespace string, until time.Duration, what string) ScaleUpPolicy {
		return ScaleUpPolicy{Companion: true, OtherScaleUps: OtherScaleUps([]corev1.Event{{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, InvolvedObject: corev1.ObjectReference{UID: "web"}, LastTimestamp: metav1.NewTime(now),
			Reason: "Nominated", Message: "Pod should schedule on: " + what,
		}}, until)}
	}
	for name, c := range map[string]struct {
		policy ScaleUpPolicy
		pod    *cluster.Pod
		want   string
	}{
		"sibling of a refused pod": {ScaleUpPolicy{}, podOf("Job", unmarked), ""},
		"not tried yet":            {ScaleUpPolicy{}, podOf("", unmarked), "not tried"},
		"own delay":                {ScaleUpPolicy{}, podOf("Job", annotated(scaleUpDelay, "2h")), "delay of 2h"},
		"broken delay":             {ScaleUpPolicy{}, podOf("Job", annotated(scaleUpDelay, "soon")), ""},
		"companion, no volumes":    {ScaleUpPolicy{Companion: true}, podOf("Job"), "no volumes"},
		"companion, too soon":      {ScaleUpPolicy{Companion: true, CompanionDelay: time.Minute}, podOf("Job", mounts, recent), "has 1m0s"},
		"companion, promised":      {promised(own, time.Minute, "nodeclaim/a"), podOf("Job", mounts), "Karpenter"},
		"companion, broken word":   {promised(own, -time.Minute, "nodeclaim/a"), podOf("Job", mounts), ""},
		"companion, forged word":   {promised("tenant", time.Minute, "nodeclaim/a"), podOf("Job", mounts), ""},
		"companion, no new node":   {promised(own, time.Minute, "nodeclaim/a, node/n"), podOf("Job", mounts), ""},
		"two launches":             {bought(2, 0), podOf("Job"), ""},
		"three launches":           {bought(3, 29*time.Minute), podOf("Job"), "did not place it"},
		"after the pause":          {bought(3, 31*time.Minute), podOf("Job"), ""},
		"the next pause is longer": {bought(4, 31*time.Minute), podOf("Job"), "paused for 1h"},
	} {
		c.policy.Refused = FindRefused([]*cluster.Pod{podOf("Job"), c.pod})
		says(t, name, c.policy.Withhold(c.pod, now), c.want)
	}
}

func TestCleanupReason(t *testing.T) {
	silent := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}}
	ready := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	for name, c := range map[string]struct {
		state    api.InstanceState
		age      time.Duration
		nodeName string
		node     *corev1.Node
		dead     bool
		want     string
	}{
		"booting":                 {state: api.InstanceRunning, age: 14 * time.Minute},
		"never registered":        {state: api.InstanceRunning, age: 15 * time.Minute, want: poolstate.Unregistered},
		"on its hook":             {state: api.InstanceTerminating, age: time.Hour, dead: true},
		"failed to start":         {state: api.InstanceFailed, age: time.Minute, want: poolstate.Failed},
		"failed, yet a node":      {state: api.InstanceFailed, age: time.Hour, nodeName: "n", node: ready},
		"only NotReady":           {state: api.InstanceFailed, age: time.Hour, nodeName: "n", node: silent},
		"its Node was deleted":    {state: api.InstanceRunning, age: time.Hour, nodeName: "n"},
		"deallocated":             {state: api.InstanceFailed, nodeName: "n", node: silent, dead: true, want: poolstate.Failed},
		"switched off by someone": {state: api.InstanceRunning, age: time.Hour, nodeName: "n", node: silent, dead: true},
		"called dead while Ready": {state: api.InstanceFailed, nodeName: "n", node: ready, dead: true},
	} {
		instance := &api.Instance{State: c.state, FirstSeen: metav1.NewTime(now.Add(-c.age)), NodeName: c.nodeName}
		says(t, name, CleanupReason(instance, cloud.Machine{Dead: c.dead}, c.node, timing, now), c.want)
	}
}

func TestLocalData(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{corev1.LabelHostname: "host"}}}
	local := corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "hinted", Annotations: map[string]string{pins.SelectedNode: "node"}}}
	for name, c := range map[string]struct {
		source      corev1.PersistentVolumeSource
		host, claim string
		want        string
	}{
		"pinned by hostname": {local, "host", "data", "pv"},
		"on another node":    {local, "other", "data", ""},
		"unclaimed":          {local, "host", "", ""},
		"only its claim":     {local, "", "hinted", "pv"},
		"on the network":     {corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "filer"}}, "host", "data", ""},
		"unknown driver":     {corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "new.example.com"}}, "host", "data", "pv"},
	} {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: c.source}}
		if c.claim != "" {
			volume.Spec.ClaimRef = &corev1.ObjectReference{Name: c.claim}
		}
		if c.host != "" {
			volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{c.host}}},
			}}}}
		}
		data := FindLocalData(cluster.NewView(volume, claim))
		says(t, name, data.On(node), c.want)
		says(t, name+", Node deleted", data.OnDeletedNode("node", "host"), c.want)
		if c.want != "" {
			says(t, name+", orphaned with its Node", data.Orphaned(map[string]*corev1.Node{"node": node}), "")
			says(t, name+", orphaned without it", data.Orphaned(nil), c.want)
		}
	}
}

func TestAHostPathVolumeThatNamesNoNodeIsWhereItsPodRuns(t *testing.T) {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
	volume.Spec.HostPath, volume.Spec.ClaimRef = &corev1.HostPathVolumeSource{}, &corev1.ObjectReference{Namespace: "shop", Name: "data"}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "data"}}
	claim.Spec.VolumeName = "pv"
	for owner, want := range map[string]string{"ReplicaSet": "pv", "DaemonSet": ""} {
		view := cluster.NewView(volume, claim)
		pod := podOf(owner, func(pod *cluster.Pod) { pod.NodeName, pod.Claims = "node", []cluster.PodClaim{{Name: "data"}} })
		view.Pods = cluster.NewPodSet(pod)
		says(t, owner, FindLocalData(view).On(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}), want)
	}
}

func TestClusterAutoscalerPools(t *testing.T) {
	for name, c := range map[string]struct {
		status string
		age    time.Duration
		want   map[string]bool
	}{
		"YAML":           {"nodeGroups:\n- name: Spot\n  health: {}\n- health: {}\n  name: \"123\"\n", time.Minute, map[string]bool{"spot": true, "123": true}},
		"text":           {"NodeGroups:\n  Name:        spot\n  Health:      Healthy\n", time.Minute, map[string]bool{"spot": true}},
		"no longer live": {"nodeGroups:\n- name: spot\n", 6 * time.Minute, nil},
	} {
		status := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{annotationPrefix + "last-updated": now.Add(-c.age).UTC().String()}},
			Data:       map[string]string{"status": c.status},
		}
		if diff := cmp.Diff(c.want, ClusterAutoscalerPools(status, now)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestUtilization(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}}}
	using := func(owner, cpus string, changes ...func(*cluster.Pod)) *cluster.Pod {
		pod := podOf(owner, changes...)
		pod.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
		return pod
	}
	for name, c := range map[string]struct {
		pods             []*cluster.Pod
		counted, ignored float64
	}{
		"beside a DaemonSet pod":   {[]*cluster.Pod{using("DaemonSet", "2"), using("Job", "500m")}, 0.625, 0.25},
		"a static pod counts":      {[]*cluster.Pod{using("", "1", annotated(corev1.MirrorPodAnnotationKey, "x"))}, 0.25, 0.25},
		"filled by DaemonSet pods": {[]*cluster.Pod{using("DaemonSet", "4")}, 1, 0},
		"more than full":           {[]*cluster.Pod{using("DaemonSet", "5"), using("Job", "1")}, 1, 1},
	} {
		if counted, ignored := utilization(node, c.pods, false), utilization(node, c.pods, true); counted != c.counted || ignored != c.ignored {
			t.Errorf("%s: got %g, and %g without DaemonSets; want %g and %g", name, counted, ignored, c.counted, c.ignored)
		}
	}
}

func TestAMachineWhoseBootstrapFailedHasItsWholeTimeToRegister(t *testing.T) {
	instance := &api.Instance{State: api.InstanceFailed, Ordered: true, FirstSeen: metav1.NewTime(now)}
	machine := cloud.Machine{State: api.InstanceRunning, BootError: "exit status=51"}
	says(t, "after the read lag", CleanupReason(instance, machine, nil, timing, now.Add(timing.ReadLag)), "")
	says(t, "after the provision time", CleanupReason(instance, machine, nil, timing, now.Add(timing.ProvisionTime)), poolstate.Unregistered)
}
