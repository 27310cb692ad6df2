package delegate

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"unmoor.io/unmoor/internal/decide/delegate"
	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/test/lab"
	"unmoor.io/unmoor/test/lab/csi"
	"unmoor.io/unmoor/test/lab/objects"
)

// No autoscaler runs in these tests, so a placeholder stays until something ends it.

func newStuckPod(t *testing.T, options ...objects.PodOption) *corev1.Pod {
	t.Helper()
	namespace := shared.NewNamespace(t)
	createDisk(t, namespace, "db", csi.EBSZoneKey, "us-east-1b")
	return createPod(t, namespace, "db", options...)
}

func setPaused(t *testing.T, paused bool) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%t"}}}`, pins.PausedAnnotation, paused)
	lab.Must(t, shared.Client.Patch(t.Context(), objects.Namespace(lab.Namespace), client.RawPatch(types.MergePatchType, patch)))
}

func TestADryRunOnlyReports(t *testing.T) {
	pod := newStuckPod(t)
	runUnmoor(t, "--scaler-dry-run")
	awaitEvents(t, pod, "DryRun", 1)
	if tries := triesOf(t, pod); len(tries)+len(placeholdersOf(t, pod)) > 0 {
		t.Errorf("the dry run made a try: %v", tries)
	}
}

func TestPlaceholdersGoWithAPauseAndWithAStop(t *testing.T) {
	first, unmoor := newStuckPod(t), runUnmoor(t)
	awaitPlaceholders(t, first, 1)
	setPaused(t, true)
	awaitPlaceholders(t, first, 0)

	second := newStuckPod(t)
	awaitEvents(t, second, pins.HoldPaused, 1)
	awaitPlaceholders(t, second, 0)
	setPaused(t, false)
	awaitPlaceholders(t, second, 1)

	lab.Must(t, unmoor.Terminate(t.Context()))
	if left := placeholdersOf(t, second); len(left) > 0 {
		t.Errorf("%s is left after a stop", left[0].Name)
	}
}

func TestPlaceholdersDoNotOutliveACrashOrAnUninstall(t *testing.T) {
	ctx := t.Context()
	gone, placed, waiting, unmoor := newStuckPod(t), newStuckPod(t), newStuckPod(t), runUnmoor(t)
	awaitPlaceholders(t, gone, 1)
	awaitPlaceholders(t, placed, 1)
	kept := awaitPlaceholders(t, waiting, 1)[0]
	unmoor.Kill()

	// The node gets the disk's label late, so the placeholder takes the only room. The pod must preempt it.
	machine := lab.Machine(placed.Namespace, "us-east-1b", testLabel+"="+placed.Namespace)
	machine.CSILabels = nil
	lab.Must(t, shared.Kubelets.AddNode(ctx, machine))
	lab.Eventually(t, "the placeholder runs", func() error { return shared.PodRunning(ctx, lab.Namespace, placeholdersOf(t, placed)[0].Name) })
	label := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"us-east-1b"}}}`, csi.EBSZoneKey)
	lab.Must(t, shared.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.NodeName}}, client.RawPatch(types.MergePatchType, label)))
	lab.Eventually(t, "the pod runs", func() error { return shared.PodRunning(ctx, placed.Namespace, placed.Name) })
	awaitPlaceholders(t, placed, 0)

	lab.Must(t, shared.Client.Delete(ctx, gone))
	unmoor = runUnmoor(t)
	awaitPlaceholders(t, gone, 0)
	if now := placeholdersOf(t, waiting); len(now) != 1 || now[0].UID != kept.UID {
		t.Errorf("the restart did not carry on with %s: %v", kept.Name, now)
	}

	unmoor.Kill()
	lab.Must(t, shared.Client.Delete(ctx, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: delegate.PriorityClass}}))
	awaitPlaceholders(t, waiting, 0)

	// Without the class a placeholder cannot be made, which is said and costs no try.
	late := newStuckPod(t)
	runUnmoor(t)
	if failure := awaitEvents(t, late, "NodeRequestFailed", 1)[0]; !strings.Contains(failure.Message, "no PriorityClass") {
		t.Errorf("the failure reads %q", failure.Message)
	}
	lab.Must(t, shared.Install(ctx, values...))
	if name := awaitPlaceholders(t, late, 1)[0].Name; !strings.HasSuffix(name, "-1") {
		t.Errorf("%s is not the first try", name)
	}
}

func TestTheAccountMayManageOnlyPlaceholders(t *testing.T) {
	ctx := t.Context()
	pod := newStuckPod(t, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1"), "hugepages-2Mi": resource.MustParse("4Mi")}
	})
	runUnmoor(t)
	placeholder := awaitPlaceholders(t, pod, 1)[0]
	placeholder.ObjectMeta = metav1.ObjectMeta{Namespace: lab.Namespace, Name: "copy", Labels: placeholder.Labels}

	kubeconfig, err := shared.ServiceAccountKubeconfig(ctx, nil)
	lab.Must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	lab.Must(t, err)
	config.QPS = -1
	account, err := client.New(config, client.Options{})
	lab.Must(t, err)
	lab.Must(t, account.Create(ctx, placeholder.DeepCopy(), client.DryRunAll))

	byPolicy := func(err error) error {
		if err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'unmoor-") {
			return errors.Join(errors.New("the policy did not refuse it"), err)
		}
		return nil
	}
	for name, change := range map[string]func(*corev1.Pod){
		"no label":        func(p *corev1.Pod) { p.Labels = nil },
		"Unmoor's label":  func(p *corev1.Pod) { p.Labels["app.kubernetes.io/name"] = "unmoor" },
		"another class":   func(p *corev1.Pod) { p.Spec.PriorityClassName, p.Spec.Priority, p.Spec.PreemptionPolicy = "", nil, nil },
		"a node":          func(p *corev1.Pod) { p.Spec.NodeName = "any" },
		"a token":         func(p *corev1.Pod) { p.Spec.AutomountServiceAccountToken = nil },
		"another account": func(p *corev1.Pod) { p.Spec.ServiceAccountName = "unmoor" },
		"a volume":        func(p *corev1.Pod) { objects.Mounting("data")(p) },
		"another image":   func(p *corev1.Pod) { p.Spec.Containers[0].Image = "example.invalid/shell" },
		"a command":       func(p *corev1.Pod) { p.Spec.Containers[0].Command = []string{"sh"} },
		"a Secret": func(p *corev1.Pod) {
			p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "any"}}}}
		},
	} {
		changed := placeholder.DeepCopy()
		change(changed)
		if err := byPolicy(account.Create(ctx, changed, client.DryRunAll)); err != nil {
			t.Errorf("a placeholder with %s: %v", name, err)
		}
	}

	elsewhere, other := placeholder.DeepCopy(), placeholder.DeepCopy()
	elsewhere.Namespace, other.Labels = pod.Namespace, nil
	if account.Create(ctx, elsewhere, client.DryRunAll) == nil || account.Delete(ctx, pod, client.DryRunAll) == nil {
		t.Error("the account may write pods in another namespace")
	}
	shared.Create(t, other)
	lab.Must(t, byPolicy(account.Delete(ctx, other)))
	lab.Must(t, shared.Client.Delete(ctx, other))
}
