package plan

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/cluster"
	"unmoor.io/unmoor/internal/decide/plan/internal/nodematch"
)

const (
	zoneKey = corev1.LabelTopologyZone
	hostKey = corev1.LabelHostname
	ebs     = "ebs.csi.aws.com"

	ebsZoneKey       = "topology.ebs.csi.aws.com/zone"
	azureDiskZoneKey = "topology.disk.csi.azure.com/zone"
)

var in, allOf = nodematch.In, nodematch.AllOf

var now = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

type objects = []client.Object

func viewOf(parts ...objects) *cluster.View { return cluster.NewView(slices.Concat(parts...)...) }

func build[O client.Object](object O, changes []func(O)) objects {
	for _, change := range changes {
		change(object)
	}
	return objects{object}
}

func size(cores string) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(cores), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
}

// aNode has four cores, and its name as its provider ID.
func aNode(name, zone string, changes ...func(*corev1.Node)) objects {
	return build(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{hostKey: name, zoneKey: zone, ebsZoneKey: zone}},
		Spec:       corev1.NodeSpec{ProviderID: name},
		Status:     corev1.NodeStatus{Allocatable: size("4")},
	}, changes)
}

func fullNode(name, zone string, changes ...func(*corev1.Node)) objects {
	return slices.Concat(aNode(name, zone, changes...), pods("filler-"+name, 1, "4", on(name)))
}

func aged(age time.Duration) func(*corev1.Node) {
	return func(n *corev1.Node) { n.CreationTimestamp = ago(age) }
}

func taintedBy(key string) func(*corev1.Node) {
	return func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

func ready(status corev1.ConditionStatus) func(*corev1.Node) {
	return func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
	}
}

type poolStatus = api.ScalingPoolStatus

// aPool is in zone a, empty, and may grow to 20.
func aPool(name, cores string, changes ...func(*poolStatus)) objects {
	object := &api.ScalingPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: poolStatus{
		Provider: "aws", Max: 20, Zones: []string{"a"},
		Template: api.NodeTemplate{Labels: map[string]string{"pool": name}, Allocatable: size(cores)},
	}}
	for _, change := range changes {
		change(&object.Status)
	}
	return objects{object}
}

func zones(names ...string) func(*poolStatus) { return func(p *poolStatus) { p.Zones = names } }
func atMost(size int32) func(*poolStatus)     { return func(p *poolStatus) { p.Max = size } }
func desired(size int32) func(*poolStatus)    { return func(p *poolStatus) { p.Desired = size } }

func having(instance api.Instance) func(*poolStatus) {
	return func(p *poolStatus) {
		if p.Instances = append(p.Instances, instance); instance.State != api.InstanceTerminating {
			p.Desired++
		}
	}
}

func member(name string) func(*poolStatus) {
	return having(api.Instance{ProviderID: name, State: api.InstanceRunning})
}

func ordered(count int32, zone string, age time.Duration) func(*poolStatus) {
	return func(p *poolStatus) {
		p.Orders, p.Desired = append(p.Orders, api.Order{Count: count, Zone: zone, Time: ago(age)}), p.Desired+count
	}
}

func backedOff(left time.Duration) func(*poolStatus) {
	return func(p *poolStatus) { p.Backoff = &api.Backoff{Until: ago(-left), Failures: 1, Reason: "NoCapacity"} }
}

// pods returns the replicas APP-0, APP-1 and so on.
func pods(app string, count int, cores string, changes ...func(*corev1.Pod)) (replicas objects) {
	for i := range count {
		replicas = append(replicas, build(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: fmt.Sprint(app, "-", i), Labels: map[string]string{"app": app}},
			Spec: corev1.PodSpec{Affinity: &corev1.Affinity{}, Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cores)}},
			}}},
		}, changes)...)
	}
	return replicas
}

func on(node string) func(*corev1.Pod)       { return func(p *corev1.Pod) { p.Spec.NodeName = node } }
func priority(value int32) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Spec.Priority = &value } }
func nominated(node string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Status.NominatedNodeName = node }
}

func selecting(key, value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{key: value} }
}

func requesting(name corev1.ResourceName, amount string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount) }
}

func ownedBy(kind, name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: new(true)}}
	}
}

func appSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func apart(key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appSelector(p.Labels["app"])}},
		}
	}
}

func beside(app, key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Affinity.PodAffinity = &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: appSelector(app)}},
		}
	}
}

func spreadOver(key string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints,
			corev1.TopologySpreadConstraint{TopologyKey: key, MaxSkew: 1, LabelSelector: appSelector(p.Labels["app"])})
	}
}

// mounting mounts the named claim or, given "", the one with the pod's name.
func mounting(claim string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		if claim == "" {
			source.ClaimName = p.Name
		}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
}

func aClaim(name string, changes ...func(*corev1.PersistentVolumeClaim)) objects {
	return build(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name}}, changes)
}

func ofClass(class string) func(*corev1.PersistentVolumeClaim) {
	return func(c *corev1.PersistentVolumeClaim) { c.Spec.StorageClassName = &class }
}

func aClass(name, provisioner string, changes ...func(*storagev1.StorageClass)) objects {
	return build(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, changes)
}

// aDisk is the claim NAME, bound to the EBS volume pv-NAME.
func aDisk(name string, where ...corev1.NodeSelectorRequirement) objects {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: ebs, VolumeHandle: name}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "apps", Name: name}
	if where != nil {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: allOf(where...)}
	}
	return append(aClaim(name, func(c *corev1.PersistentVolumeClaim) {
		c.Spec.VolumeName, c.Status.Phase = volume.Name, corev1.ClaimBound
	}), volume)
}

func aCSINode(name string, limit int32, keys ...string) objects {
	return objects{&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: ebs, TopologyKeys: keys, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}},
	}}}
}

func anAttachment(volume, node string) objects {
	return objects{&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "to-" + node},
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: ebs, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
	}}
}

func aDaemonSet(name, cores string, changes ...func(*corev1.Pod)) objects {
	pod := pods(name, 1, cores, changes...)[0].(*corev1.Pod)
	return objects{&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}},
	}}
}

func priorities(text string) objects {
	return objects{&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.PriorityConfigMap.Namespace, Name: cluster.PriorityConfigMap.Name},
		Data:       map[string]string{"priorities": text},
	}}
}
