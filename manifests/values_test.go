package manifests_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"unmoor.io/unmoor/test/lab/binaries"
)

func podOf(t *testing.T, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	return decode[appsv1.Deployment](t, must(template(t, args...))(t), "Deployment")[0].Spec.Template
}

func TestCommonLabelsAreOnEveryObjectAndChangeNoSelector(t *testing.T) {
	manifest := must(template(t, "--values=testdata/everything.yaml", "--namespace=unmoor-system"))(t)
	for _, kind := range regexp.MustCompile(`(?m)^kind: (\w+)`).FindAllStringSubmatch(manifest, -1) {
		for _, object := range decode[metav1.PartialObjectMetadata](t, manifest, kind[1]) {
			if object.Labels["cost-center"] != "42" || object.Labels["app.kubernetes.io/name"] != "unmoor" {
				t.Errorf("%s %s has the labels %v", object.Kind, object.Name, object.Labels)
			}
		}
	}
	deployment := decode[appsv1.Deployment](t, manifest, "Deployment")[0].Spec
	if pod := deployment.Template.Labels; len(deployment.Selector.MatchLabels) != 1 || pod["cost-center"] != "42" || pod["team"] != "storage" {
		t.Errorf("the selector is %v, and the pod's labels are %v", deployment.Selector, pod)
	}
}

func TestThePodTakesSecurityContextsAndVolumes(t *testing.T) {
	pod := podOf(t, "--values=testdata/everything.yaml").Spec
	want := &corev1.PodSecurityContext{RunAsNonRoot: new(true), FSGroup: new(int64(2000)), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}}
	if diff := cmp.Diff(want, pod.SecurityContext); diff != "" {
		t.Error(diff)
	}
	container := pod.Containers[0]
	if security := container.SecurityContext; security.RunAsNonRoot == nil || security.ReadOnlyRootFilesystem == nil {
		t.Errorf("the container's context is %v", security)
	}
	if len(pod.Volumes) != 2 || pod.Volumes[1].Name != "roots" || len(container.VolumeMounts) != 2 || container.VolumeMounts[1].Name != "roots" {
		t.Errorf("the volumes are %v, and the mounts %v", pod.Volumes, container.VolumeMounts)
	}
}

func TestAnAccountOfYourOwnGetsTheRightsAndThePolicies(t *testing.T) {
	manifest := must(template(t, "--set=serviceAccount.create=false,serviceAccount.name=mine"))(t)
	names := []string{decode[appsv1.Deployment](t, manifest, "Deployment")[0].Spec.Template.Spec.ServiceAccountName}
	for _, binding := range append(decode[rbacv1.RoleBinding](t, manifest, "RoleBinding"), decode[rbacv1.RoleBinding](t, manifest, "ClusterRoleBinding")...) {
		names = append(names, binding.Subjects[0].Name)
	}
	for _, user := range regexp.MustCompile(`system:serviceaccount:ops:(\w+)`).FindAllStringSubmatch(manifest, -1) {
		names = append(names, user[1])
	}
	if len(names) < 4 || !slices.Equal(slices.Compact(names), []string{"mine"}) || len(decode[corev1.ServiceAccount](t, manifest, "ServiceAccount")) > 0 {
		t.Errorf("the chart names the accounts %q, or creates one", names)
	}
}

func TestTheGlobalRegistryReplacesTheImagesHost(t *testing.T) {
	for repository, want := range map[string]string{
		"localhost/unmoor":               "mirror.example/unmoor:v1",
		"registry.example:5000/a/unmoor": "mirror.example/a/unmoor:v1",
		"team/unmoor":                    "mirror.example/team/unmoor:v1",
	} {
		if got := podOf(t, "--set=global.imageRegistry=mirror.example/,image.tag=v1,image.repository="+repository).Spec.Containers[0].Image; got != want {
			t.Errorf("%s became %s, want %s", repository, got, want)
		}
	}
}

func TestTheCRDsAndTheVolumeWebhookCanBeLeftOut(t *testing.T) {
	manifest := must(template(t, "--set=crds.enabled=false,webhook.volumes=false"))(t)
	webhooks := decode[admissionv1.MutatingWebhookConfiguration](t, manifest, "MutatingWebhookConfiguration")[0].Webhooks
	if len(webhooks) != 1 || webhooks[0].Name != "claims.unmoor.io" || strings.Contains(manifest, "kind: CustomResourceDefinition") {
		t.Errorf("there are %d webhooks, or CRDs", len(webhooks))
	}
}

func TestValuesReachTheirFlags(t *testing.T) {
	for values, want := range map[string]string{
		"readOnly=true":                           "--dry-run",
		"repairs.stripSelectedNode=false":         "--strip-selected-node=false",
		"repairs.rewriteAffinity=false":           "--rewrite-affinity=false",
		"repairs.releaseClaims=false":             "--release-claims=false",
		"repairs.maxPerHour=2000000":              "--max-repairs-per-hour=2000000",
		"scaler.scaleDownUnreadyTime=20m":         "--scale-down-unready-time=20m",
		"scaler.enforceMinSize=true":              "--enforce-node-group-min-size=true",
		"scaler.statusTaints={a,b}":               "--status-taint=b",
		"scaler.ignoreDaemonSetsUtilization=true": "--ignore-daemonsets-utilization=true",
		"scaler.scaleDown=false":                  "--scale-down-enabled=false",
	} {
		if args := podOf(t, "--set="+values+","+scalerOn+"standalone").Spec.Containers[0].Args; !slices.Contains(args, want) {
			t.Errorf("%s: %s is not among %q", values, want, args)
		}
	}
}

func TestTheCloudIsAskedWithoutAScaler(t *testing.T) {
	for values, want := range map[string]bool{
		"scaler.mode=off,scaler.cloudProvider=aws":      true,
		"scaler.mode=delegate,scaler.cloudProvider=aws": true,
		scalerOn + "companion":                          true,
		scalerOn + "off":                                false,
		scalerOn + "delegate":                           false,
		"scaler.mode=off":                               false,
	} {
		container := podOf(t, "--set=aws.region=us-east-1,"+values).Spec.Containers[0]
		if got := slices.ContainsFunc(container.Args, func(arg string) bool { return strings.HasPrefix(arg, "--cloud-provider=") }); got != want {
			t.Errorf("%s: got the arguments %q", values, container.Args)
		}
		if want && !slices.Contains(container.Env, corev1.EnvVar{Name: "AWS_REGION", Value: "us-east-1"}) {
			t.Errorf("%s: got the environment %v", values, container.Env)
		}
	}
}

// `helm upgrade --reuse-values` renders today's templates with the release's values in place of the defaults.
func TestTheValuesOfEarlierReleasesKeepTheirSettingsAndGetAllElse(t *testing.T) {
	const monitored = "--set=metrics.serviceMonitor.enabled=true,metrics.alerts.enabled=true,metrics.dashboard.enabled=true," + scalerOn + "standalone"
	for release, kept := range map[string]string{
		"0.1.0": "--set=scaler.taintOutOfService=false",
		"0.2.0": "--set=scaler.taintOutOfService=false,repairs.detachFromGoneNodes=false,repairs.maxConcurrent=5,repairs.maxPerHour=60",
	} {
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, os.DirFS("chart")), os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(read(t, "testdata/values-"+release+".yaml")), 0o600)); err != nil {
			t.Fatal(err)
		}
		reused := must(run(t, must(binaries.Find("helm"))(t), "template", "unmoor", dir, "--namespace=ops", "--kube-version=1.30.0", monitored))(t)
		if diff := cmp.Diff(must(template(t, monitored, kept))(t), reused); diff != "" {
			t.Errorf("%s: %s", release, diff)
		}
	}
}

func TestOnlyACriticalClassGetsAQuota(t *testing.T) {
	for flag, want := range map[string]string{
		"--set=replicas=2": "system-cluster-critical", "--set=priorityClassName=system-node-critical": "system-node-critical",
		"--set=priorityClassName=": "", "--set=priorityClassName=null": "", "--set=priorityClassName=high": "", "--namespace=kube-system": "",
	} {
		got := ""
		for _, quota := range decode[corev1.ResourceQuota](t, must(template(t, flag))(t), "ResourceQuota") {
			got += strings.Join(quota.Spec.ScopeSelector.MatchExpressions[0].Values, " ")
		}
		if got != want {
			t.Errorf("%s: the quota covers %q, want %q", flag, got, want)
		}
	}
}

func TestYourTolerationsComeBeforeTheCharts(t *testing.T) {
	var keys []string
	for _, toleration := range podOf(t, "--values=testdata/everything.yaml").Spec.Tolerations {
		keys = append(keys, toleration.Key)
	}
	if diff := cmp.Diff([]string{"CriticalAddonsOnly", corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady}, keys); diff != "" {
		t.Error(diff)
	}
}
