// Package manifests_test checks what needs no cluster. The rest is in test/e2e/install.
package manifests_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"unmoor.io/unmoor/test/lab/binaries"
)

const scalerOn = "scaler.cloudProvider=aws,scaler.nodes={0:5:workers},scaler.mode="

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%v", err, value)
		}
		return value
	}
}

func run(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(output), err
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}

func template(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return run(t, must(binaries.Find("helm"))(t), append([]string{"template", "unmoor", "chart", "--namespace=ops", "--kube-version=1.30.0"}, args...)...)
}

// decode returns a manifest's objects of one kind.
func decode[T any](t *testing.T, manifest, kind string) []T {
	t.Helper()
	var found []T
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var document runtime.RawExtension
		var header metav1.TypeMeta
		var object T
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found
		}
		if err = errors.Join(err, yaml.Unmarshal(document.Raw, &header)); err == nil && header.Kind == kind {
			err = yaml.Unmarshal(document.Raw, &object)
			found = append(found, object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestGeneratedFilesMatchTheChart(t *testing.T) {
	t.Setenv("HELM", must(binaries.Find("helm"))(t))
	dir := t.TempDir()
	must(run(t, "./generate.sh", dir))(t)
	for _, name := range []string{"install.yaml", "kustomization.yaml"} {
		if diff := cmp.Diff(read(t, name), read(t, filepath.Join(dir, name))); diff != "" {
			t.Errorf("%s has drifted; run make manifests:\n%s", name, diff)
		}
	}
}

func TestKustomizationSetsTheImageAndMovesNoRole(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"install.yaml":       read(t, "install.yaml"),
		"kustomization.yaml": read(t, "kustomization.yaml") + "    newName: registry.example/unmoor\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	built := must(run(t, must(binaries.Find("kubectl"))(t), "kustomize", dir))(t)
	if image := decode[appsv1.Deployment](t, built, "Deployment")[0].Spec.Template.Spec.Containers[0].Image; !strings.HasPrefix(image, "registry.example/unmoor:") {
		t.Errorf("the image is %s", image)
	}
	var places []string
	for _, role := range decode[metav1.PartialObjectMetadata](t, built, "Role") {
		places = append(places, role.Namespace)
	}
	for _, binding := range decode[rbacv1.RoleBinding](t, built, "RoleBinding") {
		places = append(places, binding.Namespace+" for "+binding.Subjects[0].Namespace)
	}
	if diff := cmp.Diff([]string{"kube-node-lease", "unmoor-system", "kube-node-lease for unmoor-system", "unmoor-system for unmoor-system"}, places); diff != "" {
		t.Error(diff)
	}
}

func TestEveryOptionRendersTheSameBytesEachTime(t *testing.T) {
	first := must(template(t, "--values=testdata/everything.yaml"))(t)
	if diff := cmp.Diff(first, must(template(t, "--values=testdata/everything.yaml"))(t)); diff != "" {
		t.Error(diff)
	}
	if regexp.MustCompile(`(?m)^\s*caBundle:|^kind: Secret`).MatchString(first) {
		t.Error("the chart renders a caBundle or a Secret, which would drift")
	}
	must(run(t, must(binaries.Find("helm"))(t), "lint", "--strict", "--values=testdata/everything.yaml", "chart"))(t)
}

func TestCloudIdentityReachesThePod(t *testing.T) {
	manifest := must(template(t, "--values=testdata/everything.yaml"))(t)
	if diff := cmp.Diff(map[string]string{
		"eks.amazonaws.com/role-arn":        "arn:aws:iam::111122223333:role/unmoor",
		"azure.workload.identity/client-id": "client",
		"azure.workload.identity/tenant-id": "tenant",
		"team":                              "storage",
	}, decode[corev1.ServiceAccount](t, manifest, "ServiceAccount")[0].Annotations); diff != "" {
		t.Error(diff)
	}
	pod := decode[appsv1.Deployment](t, manifest, "Deployment")[0].Spec.Template
	if pod.Labels["azure.workload.identity/use"] != "true" {
		t.Errorf("the pod's labels are %v", pod.Labels)
	}
	if diff := cmp.Diff([]corev1.EnvVar{
		{Name: "ARM_RESOURCE_GROUP", Value: "nodes"}, {Name: "ARM_SUBSCRIPTION_ID", Value: "subscription"},
		{Name: "AWS_REGION", Value: "us-east-1"}, {Name: "GOMEMLIMIT", Value: "200MiB"},
	}, pod.Spec.Containers[0].Env); diff != "" {
		t.Error(diff)
	}
}

func TestBadValuesAreNamed(t *testing.T) {
	for values, want := range map[string]string{
		"platform=openshift":                             "platform.*eks.*aks.*gke.*bare-metal",
		"scaler.mode=on":                                 "scaler.mode",
		"scalar.mode=companion":                          "scalar",
		"repairs.nodeGoneGrace=10":                       "nodeGoneGrace",
		"scaler.mode=companion":                          "scaler.cloudProvider",
		"scaler.mode=companion,scaler.cloudProvider=aws": "scaler.autoDiscovery or scaler.nodes",
		"certs.mode=files":                               "certs.secretName",
		"certs.issuer=Issuer/ca":                         "certs.issuer",
		"metrics.port=9443":                              "three different ports",
		"extraArgs={--scaler=standalone}":                "set scaler.mode instead",
	} {
		if output, err := template(t, "--set="+values); err == nil || !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("%s: got %v, %.300s; want a refusal that names %s", values, err, output, want)
		}
	}
}

func TestOnlyUnmoorsOwnNamespaceIsLabelled(t *testing.T) {
	for namespace, want := range map[string]string{
		"unmoor-system": "restricted", "unmoor": "restricted", "shop": "unlabelled", "kube-addons": "unlabelled", "default": "absent", "kube-system": "absent",
	} {
		got := "absent"
		for _, rendered := range decode[corev1.Namespace](t, must(template(t, "--set=createNamespace=true", "--namespace="+namespace))(t), "Namespace") {
			if got = rendered.Labels["pod-security.kubernetes.io/enforce"]; len(rendered.Labels) == 0 {
				got = "unlabelled"
			}
		}
		if got != want {
			t.Errorf("namespace %s is %s, want %s", namespace, got, want)
		}
	}
}

func TestBareOffTurnsTheScalerOff(t *testing.T) {
	if must(template(t, "--set=scaler.mode=false"))(t) != must(template(t))(t) {
		t.Error("scaler.mode: off, which YAML reads as false, differs from the default")
	}
}

func TestAlerts(t *testing.T) {
	must(run(t, must(binaries.Find("promtool"))(t), "test", "rules", "alerts_test.yaml"))(t)

	var anchors []string
	for _, heading := range regexp.MustCompile(`(?m)^##+ (.+)$`).FindAllStringSubmatch(read(t, "../docs/troubleshooting.md"), -1) {
		anchors = append(anchors, strings.ReplaceAll(strings.ToLower(heading[1]), " ", "-"))
	}
	type prometheusRule struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert               string
					Labels, Annotations map[string]string
				}
			}
		}
	}
	manifest := must(template(t, "--values=testdata/everything.yaml"))(t)
	rules := decode[prometheusRule](t, manifest, "PrometheusRule")[0].Spec.Groups[0].Rules
	if written := strings.Count(read(t, "chart/files/alerts.yaml"), "- alert:"); len(rules) != written {
		t.Fatalf("the PrometheusRule has %d of %d alerts", len(rules), written)
	}
	if plain := must(template(t, "--set=metrics.alerts.enabled=true"))(t); strings.Contains(plain, "runbook_url") {
		t.Error("an alert has a link though no runbook is served")
	}
	for _, rule := range rules {
		if rule.Labels["team"] != "storage" || rule.Labels["severity"] == "" {
			t.Errorf("%s has the labels %v", rule.Alert, rule.Labels)
		}
		if link := rule.Annotations["runbook_url"]; !slices.Contains(anchors, strings.TrimPrefix(link, "https://runbooks.example/unmoor#")) {
			t.Errorf("%s links to %q, which is no section of the runbook", rule.Alert, link)
		}
		if !strings.Contains(read(t, "alerts_test.yaml"), rule.Alert) {
			t.Errorf("%s is missing from alerts_test.yaml", rule.Alert)
		}
	}
}

func TestServiceMonitorLeadsToTheMetricsPort(t *testing.T) {
	type serviceMonitor struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct {
				Port                           string
				Relabelings, MetricRelabelings []map[string]string
			}
		}
	}
	manifest := must(template(t, "--values=testdata/everything.yaml"))(t)
	monitor := decode[serviceMonitor](t, manifest, "ServiceMonitor")[0].Spec
	pod := decode[appsv1.Deployment](t, manifest, "Deployment")[0].Spec.Template
	selector := must(metav1.LabelSelectorAsSelector(&monitor.Selector))(t)
	if endpoint := monitor.Endpoints[0]; len(endpoint.Relabelings) != 1 || len(endpoint.MetricRelabelings) != 1 {
		t.Errorf("the endpoint is %+v", endpoint)
	}
	var scraped []int32
	for _, service := range decode[corev1.Service](t, manifest, "Service") {
		if !selector.Matches(labels.Set(service.Labels)) || !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			continue
		}
		for _, port := range pod.Spec.Containers[0].Ports {
			if service.Spec.Ports[0].Name == monitor.Endpoints[0].Port && service.Spec.Ports[0].TargetPort.StrVal == port.Name {
				scraped = append(scraped, port.ContainerPort)
			}
		}
	}
	if !slices.Equal(scraped, []int32{19090}) || !slices.Contains(pod.Spec.Containers[0].Args, "--metrics-bind-address=:19090") {
		t.Errorf("ports %v are scraped, and the arguments are %v", scraped, pod.Spec.Containers[0].Args)
	}
}

func TestDashboardConfigMapHoldsTheFile(t *testing.T) {
	manifest := must(template(t, "--set=metrics.dashboard.enabled=true,metrics.dashboard.folder=Storage", "--no-hooks"))(t)
	if annotations := decode[corev1.ConfigMap](t, manifest, "ConfigMap")[0].Annotations; annotations["grafana_folder"] != "Storage" {
		t.Errorf("the annotations are %v", annotations)
	}
	if diff := cmp.Diff(read(t, "chart/files/dashboard.json"), decode[corev1.ConfigMap](t, manifest, "ConfigMap")[0].Data["unmoor.json"]); diff != "" {
		t.Error(diff)
	}
}
