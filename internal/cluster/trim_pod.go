package cluster

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: trimMeta(&pod.ObjectMeta),
		Spec:       trimPodSpec(&pod.Spec),
		Status: corev1.PodStatus{
			Phase:                 pod.Status.Phase,
			NominatedNodeName:     pod.Status.NominatedNodeName,
			ContainerStatuses:     trimContainerStatuses(pod.Status.ContainerStatuses),
			InitContainerStatuses: trimContainerStatuses(pod.Status.InitContainerStatuses),
			AllocatedResources:    pod.Status.AllocatedResources,
			Resources:             pod.Status.Resources,
		},
	}
	for _, condition := range pod.Status.Conditions {
		kept := corev1.PodCondition{Type: condition.Type, Status: condition.Status, Reason: condition.Reason, LastTransitionTime: condition.LastTransitionTime}
		if condition.Type == corev1.PodScheduled {
			kept.Message = clip(condition.Message)
		}
		if condition.Type == corev1.PodScheduled || condition.Type == corev1.PodReady || condition.Type == corev1.PodResizePending || lacksSandbox(condition) && !mounted(pod) {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, kept)
		}
	}
	// One condition stands for the containers' states, whose messages can hold anything.
	if pod.Status.Phase != corev1.PodRunning && mounted(pod) {
		trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue})
	}
	if rebooted(pod) {
		trimmed.Status.Conditions = append(trimmed.Status.Conditions,
			corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(unreadySince(pod))})
	}
	keepHalt(pod, trimmed)
	return trimmed
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	trimmed := placementRules(spec)
	trimmed.NodeName = spec.NodeName
	trimmed.HostNetwork = spec.HostNetwork
	trimmed.HostUsers = spec.HostUsers
	trimmed.Overhead = spec.Overhead
	trimmed.Resources = spec.Resources
	trimmed.Containers = trimContainers(spec.Containers)
	trimmed.InitContainers = trimContainers(spec.InitContainers)
	for i := range spec.Volumes {
		if source, matters := trimVolumeSource(&spec.Volumes[i].VolumeSource); matters {
			trimmed.Volumes = append(trimmed.Volumes, corev1.Volume{Name: spec.Volumes[i].Name, VolumeSource: source})
		}
	}
	return trimmed
}

// placementRules is the part of a spec, containers and volumes aside, that can rule out a node.
func placementRules(spec *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		SchedulerName:    spec.SchedulerName,
		Priority:         spec.Priority,
		PreemptionPolicy: spec.PreemptionPolicy,
		NodeSelector:     spec.NodeSelector,
		Affinity:         requiredAffinity(spec.Affinity),
		Tolerations:      spec.Tolerations,
		SchedulingGates:  spec.SchedulingGates,
		SchedulingGroup:  spec.SchedulingGroup,
		ResourceClaims:   spec.ResourceClaims,
		TopologySpreadConstraints: Filter(spec.TopologySpreadConstraints, func(constraint corev1.TopologySpreadConstraint) bool {
			return constraint.WhenUnsatisfiable != corev1.ScheduleAnyway
		}),
	}
}

func requiredAffinity(affinity *corev1.Affinity) *corev1.Affinity {
	if affinity == nil {
		return nil
	}
	var required corev1.Affinity
	if node := affinity.NodeAffinity; node != nil && node.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: node.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if near := affinity.PodAffinity; near != nil && len(near.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		required.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: near.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if apart := affinity.PodAntiAffinity; apart != nil && len(apart.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		required.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: apart.RequiredDuringSchedulingIgnoredDuringExecution}
	}
	if required == (corev1.Affinity{}) {
		return nil
	}
	return &required
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	var trimmed []corev1.Container
	for i := range containers {
		container := &containers[i]
		trimmed = append(trimmed, corev1.Container{
			Name: container.Name, Resources: container.Resources, Ports: container.Ports, RestartPolicy: container.RestartPolicy,
			RestartPolicyRules: container.RestartPolicyRules, VolumeMounts: mountsWithOptions(container.VolumeMounts), Image: sidecarWord(container),
		})
		if runsRedis(*container) {
			trimmed[i].Image = redisImage
		}
	}
	return trimmed
}

// mountsWithOptions keeps the mounts that need a feature of the node.
func mountsWithOptions(mounts []corev1.VolumeMount) (kept []corev1.VolumeMount) {
	for i := range mounts {
		if mount := &mounts[i]; len(mount.BindMountOptions) > 0 {
			kept = append(kept, corev1.VolumeMount{Name: mount.Name, BindMountOptions: mount.BindMountOptions})
		}
	}
	return kept
}

// trimContainerStatuses keeps what a container holds while it is resized in place.
func trimContainerStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var trimmed []corev1.ContainerStatus
	for i := range statuses {
		if status := &statuses[i]; status.Resources != nil || status.AllocatedResources != nil {
			trimmed = append(trimmed, corev1.ContainerStatus{Name: status.Name, Resources: status.Resources, AllocatedResources: status.AllocatedResources})
		}
	}
	return trimmed
}

// trimVolumeSource keeps the volumes that tie a pod to a node, count against one, or can be written to from a lost one.
func trimVolumeSource(source *corev1.VolumeSource) (trimmed corev1.VolumeSource, matters bool) {
	trimmed = cmp.Or(inlineDisk(source), writableShare(source))
	trimmed.PersistentVolumeClaim = source.PersistentVolumeClaim
	trimmed.EmptyDir = source.EmptyDir
	trimmed.HostPath = source.HostPath
	if source.Ephemeral != nil {
		trimmed.Ephemeral = &corev1.EphemeralVolumeSource{}
		if template := source.Ephemeral.VolumeClaimTemplate; template != nil {
			trimmed.Ephemeral.VolumeClaimTemplate = &corev1.PersistentVolumeClaimTemplate{Spec: template.Spec}
		}
	}
	return trimmed, trimmed != (corev1.VolumeSource{})
}

// inlineDisk keeps a disk that the pod names without a claim.
func inlineDisk(source *corev1.VolumeSource) corev1.VolumeSource {
	return corev1.VolumeSource{
		AWSElasticBlockStore: source.AWSElasticBlockStore,
		AzureDisk:            source.AzureDisk,
		GCEPersistentDisk:    source.GCEPersistentDisk,
		ISCSI:                source.ISCSI,
		RBD:                  source.RBD,
	}
}

// writableShare keeps the kind, and nothing else, of other remote storage that the pod names without a claim and may write to.
func writableShare(source *corev1.VolumeSource) (kind corev1.VolumeSource) {
	switch {
	case source.NFS != nil && !source.NFS.ReadOnly:
		kind.NFS = &corev1.NFSVolumeSource{}
	case source.CephFS != nil && !source.CephFS.ReadOnly:
		kind.CephFS = &corev1.CephFSVolumeSource{}
	case source.Glusterfs != nil && !source.Glusterfs.ReadOnly:
		kind.Glusterfs = &corev1.GlusterfsVolumeSource{}
	case source.AzureFile != nil && !source.AzureFile.ReadOnly:
		kind.AzureFile = &corev1.AzureFileVolumeSource{}
	case source.FC != nil && !source.FC.ReadOnly:
		kind.FC = &corev1.FCVolumeSource{}
	case source.FlexVolume != nil && !source.FlexVolume.ReadOnly:
		kind.FlexVolume = &corev1.FlexVolumeSource{}
	case source.CSI != nil && !ptr.Deref(source.CSI.ReadOnly, false):
		kind.CSI = &corev1.CSIVolumeSource{}
	}
	return kind
}
