package scenario

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Expendable is the priority of the pods that give way to all others.
const Expendable = -100

// addWorkload adds the replicas of one application, some running and some pending.
func (s *Scenario) addWorkload(app string) {
	template := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(s, "red", "red", "red", "orange", "blue")},
		Spec:       corev1.PodSpec{NodeSelector: map[string]string{Label: s.ID}, Affinity: &corev1.Affinity{}},
	}
	s.addContainers(&template.Spec)
	s.addNodeRules(&template.Spec)
	s.addPodRules(&template.Spec, app)
	if s.chance(25) {
		template.Spec.Priority = new(pick[int32](s, 100, 10, -5))
	}
	mount := s.volumesFor(template.Namespace)
	replica := func(node *corev1.Node) *corev1.Pod {
		pod := template.DeepCopy()
		pod.Name = s.name("pod")
		pod.Labels = map[string]string{"app": app, "revision": pick(s, "old", "new", "new", "new"), "name": pod.Name}
		mount(pod, node)
		return pod
	}
	if started := s.started(); len(started) > 0 {
		for range pick(s, 0, 1, 1, 2, 3) {
			node := pick(s, started...).Node
			pod := replica(node)
			pod.Spec.NodeName = node.Name
			s.Running = append(s.Running, pod)
		}
	}
	for range pick(s, 1, 1, 2, 2, 3, 5) {
		pod := replica(nil)
		if s.chance(2) {
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
		} else if s.chance(5) {
			pod.Status.NominatedNodeName = s.name("gone")
		}
		s.Pending = append(s.Pending, pod)
	}
}

// addExpendable adds placeholders. No rule names them, so evicting one frees room and changes nothing else.
func (s *Scenario) addExpendable() {
	placeholder := func(node string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "red", Name: s.name("pod")},
			Spec: corev1.PodSpec{
				NodeName: node, NodeSelector: map[string]string{Label: s.ID}, Priority: new(int32(Expendable)),
				Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(pick(s, "1", "2", "3"))},
				}}},
			},
		}
	}
	for _, machine := range s.started() {
		s.Running = append(s.Running, placeholder(machine.Node.Name))
	}
	s.Pending = append(s.Pending, placeholder(""))
}

func (s *Scenario) newContainer(name string) corev1.Container {
	requests := corev1.ResourceList{}
	if s.chance(85) {
		requests[corev1.ResourceCPU] = resource.MustParse(pick(s, "100m", "250m", "500m", "700m", "1", "1", "1500m", "3"))
	}
	if s.chance(50) {
		requests[corev1.ResourceMemory] = resource.MustParse(pick(s, "256Mi", "1Gi", "2Gi", "5G"))
	}
	return corev1.Container{Name: name, Image: "none", Resources: corev1.ResourceRequirements{Requests: requests}}
}

func (s *Scenario) addContainers(spec *corev1.PodSpec) {
	main := s.newContainer("main")
	if s.chance(8) {
		main.Resources.Limits = corev1.ResourceList{gpu: resource.MustParse("1")}
	}
	if s.chance(15) {
		main.Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: pick[int32](s, 80, 80, 443),
			HostIP: pick(s, "", "", "127.0.0.1", "127.0.0.2"), Protocol: pick(s, "", corev1.ProtocolTCP, corev1.ProtocolUDP),
		}}
	}
	spec.Containers = []corev1.Container{main}
	if s.chance(10) {
		sidecar := s.newContainer("sidecar")
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers, sidecar)
	}
	if s.chance(12) {
		spec.InitContainers = append(spec.InitContainers, s.newContainer("init"))
	}
	if s.chance(6) {
		spec.Overhead = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("400m")}
	}
	if spec.InitContainers == nil && s.chance(6) {
		spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3100m")}}
	}
}

func (s *Scenario) addNodeRules(spec *corev1.PodSpec) {
	if s.chance(12) {
		spec.NodeSelector[tierKey] = pick(s, "gold", "silver")
	}
	if s.chance(20) {
		required := &corev1.NodeSelector{}
		for range s.between(1, 2) {
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, s.newNodeTerm())
		}
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
	}
	if s.chance(35) {
		spec.Tolerations = []corev1.Toleration{pick(s,
			corev1.Toleration{Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: taintKey, Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: taintKey, Value: "batch"},
			corev1.Toleration{Key: taintKey, Value: "web", Effect: corev1.TaintEffectNoSchedule},
		)}
	}
}

func (s *Scenario) newNodeTerm() corev1.NodeSelectorTerm {
	listed := pick(s, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	if len(s.Machines) > 0 && s.chance(20) {
		node := pick(s, s.Machines...).Node
		if s.chance(50) {
			return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: listed, Values: []string{node.Name}}}}
		}
		return term(corev1.LabelHostname, listed, node.Labels[corev1.LabelHostname])
	}
	return pick(s,
		term(corev1.LabelTopologyZone, listed, s.someZones()...),
		term(tierKey, listed, "gold"),
		term(rackKey, pick(s, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)),
		term(levelKey, pick(s, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), "2"),
	)
}

func term(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func (s *Scenario) addPodRules(spec *corev1.PodSpec, app string) {
	if s.chance(18) {
		spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: s.newPodTerms(app)}
	}
	if s.chance(30) {
		spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: s.newPodTerms(app)}
	}
	if !s.chance(35) {
		return
	}
	zone, host := corev1.LabelTopologyZone, corev1.LabelHostname
	for _, key := range pick(s, []string{zone}, []string{zone}, []string{host}, []string{zone, host}, []string{rackKey, zone}) {
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, s.newSpread(key, app))
	}
	// A constraint skips nodes that lack any of the pod's keys, so this one hides other scenarios' nodes.
	spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints,
		corev1.TopologySpreadConstraint{TopologyKey: s.memberKey(), MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule})
}

func (s *Scenario) newSelector(app string) *metav1.LabelSelector {
	if s.chance(20) {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{app, pick(s, s.apps...)}},
		}}
	}
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": pick(s, app, app, pick(s, s.apps...))}}
}

func (s *Scenario) newPodTerms(app string) (terms []corev1.PodAffinityTerm) {
	for range pick(s, 1, 1, 1, 2) {
		term := corev1.PodAffinityTerm{
			LabelSelector: s.newSelector(pick(s, app, app, pick(s, s.apps...))),
			TopologyKey:   pick(s, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone, rackKey),
		}
		switch s.between(0, 11) {
		case 0:
			term.Namespaces = []string{"red", "blue"}
		case 1:
			term.NamespaceSelector = &metav1.LabelSelector{}
		case 2:
			term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "warm"}}
		case 3:
			term.MatchLabelKeys = []string{"revision"}
		case 4:
			term.MismatchLabelKeys = []string{"revision"}
		case 5:
			if len(s.DaemonSets) > 0 {
				term.LabelSelector, term.TopologyKey = &metav1.LabelSelector{MatchLabels: s.DaemonSets[0].Spec.Template.Labels}, corev1.LabelHostname
			}
		}
		terms = append(terms, term)
	}
	return terms
}

func (s *Scenario) newSpread(key, app string) corev1.TopologySpreadConstraint {
	policies := []*corev1.NodeInclusionPolicy{nil, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore)}
	constraint := corev1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: pick[int32](s, 1, 1, 2), WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: s.newSelector(app),
		NodeAffinityPolicy: pick(s, policies...), NodeTaintsPolicy: pick(s, policies...),
	}
	switch s.between(0, 9) {
	case 0, 1:
		constraint.MinDomains = new(pick[int32](s, 2, 3))
	case 2, 3:
		constraint.MatchLabelKeys = []string{"revision"}
	case 4:
		constraint.WhenUnsatisfiable = corev1.ScheduleAnyway
	}
	return constraint
}
