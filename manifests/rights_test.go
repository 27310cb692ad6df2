package manifests_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"unmoor.io/unmoor/internal/cluster"
)

// rights lists what the roles of one name grant, as "VERB RESOURCE" or "VERB RESOURCE NAME". "here" marks a Role's own namespace.
func rights(t *testing.T, name, values string) []string {
	t.Helper()
	manifest := must(template(t, "--set="+values))(t)
	var granted []string
	for _, role := range append(decode[rbacv1.Role](t, manifest, "Role"), decode[rbacv1.Role](t, manifest, "ClusterRole")...) {
		if role.Name != name {
			continue
		}
		for _, rule := range role.Rules {
			if role.Namespace == "ops" && len(rule.ResourceNames) == 0 {
				rule.ResourceNames = []string{"here"}
			}
			if role.Namespace == corev1.NamespaceNodeLease {
				rule.ResourceNames = []string{"of-kubelets"}
			}
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					granted = append(granted, strings.Join(append([]string{verb, resource}, rule.ResourceNames...), " "))
				}
			}
		}
	}
	return granted
}

func TestRightsFollowTheMode(t *testing.T) {
	const never = `\*| (secrets|configmaps|mutatingwebhookconfigurations|certificates|issuers)$|(create|update|delete) nodes$|(create|update|patch) pods$|(create|patch|update) leases$|(update|delete) leases of-kubelets`
	const release = "(create|delete) persistentvolumeclaims$|eviction"
	for values, withheld := range map[string]string{
		"dryRun=false":                                             "scalingpools|daemonsets|priority-expander|certificates",
		"webhook.enabled=false":                                    "secrets|mutatingwebhook|persistentvolumeclaims here",
		"certs.mode=cert-manager":                                  "patch mutatingwebhook|(create|update|patch) secrets",
		"certs.mode=cert-manager,certs.issuer=Issuer/ca":           "issuers",
		"certs.mode=files,certs.secretName=mine":                   "secrets",
		scalerOn + "companion":                                     "poddisruptionbudgets",
		"repairs.detachFromGoneNodes=false":                        "delete (pods|volumeattachments)",
		"scaler.taintOutOfService=false," + scalerOn + "companion": "patch nodes",

		"repairs.releaseClaims=false":                                                               release,
		"extraArgs={--release-claims=false}":                                                        release,
		"repairs.rewriteAffinity=false":                                                             "delete persistentvolumes$",
		"repairs.rewriteAffinity=false,repairs.releaseClaims=false":                                 "(create|patch|delete) persistentvolumes$",
		"repairs.releaseClaims=false,scaler.scaleDown=false," + scalerOn + "standalone":             "eviction",
		"repairs.stripSelectedNode=false,repairs.rewriteAffinity=false,repairs.releaseClaims=false": "(create|patch|delete) persistentvolume(s|claims)$",
	} {
		granted, unwanted := rights(t, "unmoor", values), regexp.MustCompile(never+"|"+withheld)
		if !slices.Contains(granted, "watch persistentvolumes") {
			t.Fatalf("%s: found only %v", values, granted)
		}
		for _, right := range granted {
			if unwanted.MatchString(right) {
				t.Errorf("%s: may %s", values, right)
			}
		}
	}
}

func TestReadOnlyWritesOnlyItsOwnReports(t *testing.T) {
	allowed := regexp.MustCompile(`^(get|list|watch) | (events|leases (here|unmoor)|scalingpools|nodeoutages)\b`)
	for _, mode := range []string{"off", "delegate", "companion", "standalone"} {
		granted := rights(t, "unmoor", "readOnly=true,"+scalerOn+mode)
		if others := slices.DeleteFunc(slices.Clone(granted), allowed.MatchString); len(others) > 0 || len(granted) == 0 {
			t.Errorf("with the scaler %s it may %q", mode, others)
		}
	}
}

func TestTheExplainRoleListsEveryKindOfTheViewAndNoMore(t *testing.T) {
	granted := rights(t, "unmoor-explain", "dryRun=false")
	for _, resource := range cluster.Resources() {
		if resource == cluster.NodeLeases {
			continue // They are Leases too.
		}
		before := len(granted)
		if granted = slices.DeleteFunc(granted, func(right string) bool { return strings.HasPrefix(right+" ", "list "+string(resource)+" ") }); len(granted) == before {
			t.Errorf("it may not list %s", resource)
		}
	}
	if len(granted) > 0 {
		t.Errorf("it may also %q", granted)
	}
}
