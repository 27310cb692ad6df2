package main

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// foreignRule answers flags of Cluster Autoscaler that Unmoor lacks.
type foreignRule struct {
	// names are patterns. accepted are the values that ask for what Unmoor does anyway, or "*".
	names, accepted string
	// advice is for any other value.
	advice string
}

const noSuchFeature = "Unmoor has no such feature; keep Cluster Autoscaler and use --scaler=delegate if you need it"

// foreignRules are tried in order, and the first whose name matches decides.
var foreignRules = []foreignRule{
	{"logtostderr alsologtostderr stderrthreshold alsologtostderrthreshold legacy-stderr-threshold-behavior logging-format vmodule log-* one-output skip-headers skip-log-headers add-dir-header", "*", ""},
	// Turning these off asks only for less speed or detail.
	{"frequent-loops-enabled parallel-scale-up salvo-* fastpath-* emit-per-nodegroup-metrics record-duplicated-events", "*", ""},
	{"balance-similar-node-groups", "*", ""},
	{"expander", "least-waste priority priority,least-waste", "drop it; Unmoor picks the least waste, after the priority ConfigMap if there is one"},
	{"estimator", "binpacking", "drop it; Unmoor has one planner"},
	{"scale-up-from-zero force-ds enable-csi-node-aware-scheduling cordon-node-before-terminating force-delete-*", "true", "drop it; Unmoor always does this"},
	{"leader-elect-lease-duration", leaseDuration.String(), fixedLease},
	{"leader-elect-renew-deadline", renewDeadline.String(), fixedLease},
	{"leader-elect-retry-period", "2s", fixedLease},
	{"leader-elect-*", "leases", fixedLease},
	{"address", "", "use --metrics-bind-address and --health-probe-bind-address"},
	{"kubernetes kube-api-content-type user-agent", "", "use --kubeconfig"},
	{"cloud-config", "", "set the cloud's environment variables instead, as in docs/scaler.md"},
	{"cluster-name", "", "name the cluster's tag in --node-group-auto-discovery"},
	{"balancing-* *-difference-ratio", "", "drop it; equal pools grow evenly, and topology spread constraints are planned across pools"},
	{"scale-down-delay-*", "0s false", "use --scale-down-unneeded-time"},
	{"scale-down-unready-enabled", "false", "use --scale-down-unready-time"},
	{"max-empty-bulk-delete", "", "use --max-scale-down-parallelism"},
	{"skip-nodes-with-* min-replica-count blocking-system-pod-distruption-timeout", "false 0s",
		"annotate the pods with cluster-autoscaler.kubernetes.io/safe-to-evict, or give them a PodDisruptionBudget"},
	{"ignore-taint startup-taint-prefix", "", "use --startup-taint"},
	{"cores-total memory-total gpu-total max-nodes-per-scaleup", "0:320000 0:6400000", "use --max-nodes-total and the pools' maximums"},
	{"max-node-startup-time", "", "use --max-node-provision-time"},
	{"write-status-configmap status-config-map-name", "false", "drop it; see `kubectl get scalingpools`"},
	{"debugging-snapshot-enabled", "false", "run `unmoor snapshot`"},
	{"max-inactivity max-failing-time max-startup-time", "", "drop it; alert on unmoor_view_fresh"},
	{"*-provisioning-requests provisioning-request-* check-capacity-* capacity-* enable-* pod-injection-limit async-node-groups grpc-expander-* " +
		"gce-* regional bulk-mig-* clusterapi-* *-scheduler-names drain-priority-config daemonset-eviction-* scale-from-unschedulable " +
		"aws-use-static-instance-list ignore-*-utilization *-tracker-enabled *-tracking-enabled", "false", noSuchFeature},
	{"scale-down-* node-deletion-* dynamic-node-delete-* max-bulk-soft-taint-* unremovable-node-recheck-timeout *-total-unready-* " +
		"node-group-backoff-* *binpacking-* *-parallelism node-info-cache-expire-time scaleup-simulation-*", "", "drop it; this is not tunable"},
}

const fixedLease = "drop it; the lease's timing is fixed, because cloud deadlines depend on it"

// foreignFlag is an argument that names no flag of Unmoor's.
type foreignFlag struct{ name, value string }

// parseRunFlags parses a list that may be Cluster Autoscaler's. It returns the foreign flags that it
// accepted, and names all the others in one error.
func parseRunFlags(set *pflag.FlagSet, args []string) (accepted []string, err error) {
	own, foreign := splitForeignFlags(set, args)
	var refused []string
	for _, flag := range foreign {
		switch rule := flag.rule(); {
		case rule == nil:
			refused = append(refused, "--"+flag.name)
		case rule.accepts(flag.value):
			accepted = append(accepted, "--"+flag.name+"="+flag.value)
		default:
			refused = append(refused, fmt.Sprintf("--%s=%s (Cluster Autoscaler's: %s)", flag.name, flag.value, rule.advice))
		}
	}
	switch {
	case len(refused) == 1:
		return nil, fmt.Errorf("unknown flag: %s", refused[0])
	case len(refused) > 1:
		return nil, fmt.Errorf("%d unknown flags: %s", len(refused), strings.Join(refused, ", "))
	}
	return accepted, set.Parse(own)
}

// splitForeignFlags relies on run having no arguments but flags, so that a word after a foreign flag is its value.
func splitForeignFlags(set *pflag.FlagSet, args []string) (own []string, foreign []foreignFlag) {
	for i := 0; i < len(args); i++ {
		text, isLong := strings.CutPrefix(args[i], "--")
		name, value, hasValue := strings.Cut(text, "=")
		if !isLong || name == "" || set.Lookup(name) != nil {
			own = append(own, args[i])
			continue
		}
		if !hasValue {
			if value = "true"; i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
				value = args[i]
			}
		}
		// Cluster Autoscaler takes klog's flags with underscores too.
		foreign = append(foreign, foreignFlag{name: strings.ReplaceAll(name, "_", "-"), value: value})
	}
	return own, foreign
}

func (f foreignFlag) rule() *foreignRule {
	for i, rule := range foreignRules {
		for pattern := range strings.FieldsSeq(rule.names) {
			if matched, _ := path.Match(pattern, f.name); matched {
				return &foreignRules[i]
			}
		}
	}
	return nil
}

func (r *foreignRule) accepts(value string) bool {
	if duration, err := time.ParseDuration(value); err == nil {
		value = duration.String()
	}
	return r.accepted == "*" || slices.Contains(strings.Fields(r.accepted), strings.ToLower(value))
}
