package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// addressOff turns a server off.
const addressOff = "0"

// runFlags are those of `unmoor run`.
type runFlags struct {
	kubeconfig  string
	namespace   string
	dryRun      bool
	leaderElect bool
	qps         float32
	burst       int

	metricsAddress string
	healthAddress  string
	profiling      bool

	logFormat string
	verbosity int

	repairs repairFlags
	webhook webhookFlags
	scaler  scalerFlags
}

func (f *runFlags) addFlags(set *pflag.FlagSet) {
	section(set, repairTuning, f.repairs.addFlags)
	section(set, processTuning, f.addProcessFlags)
	section(set, processTuning, f.webhook.addFlags)
	section(set, scaleUpTuning, f.scaler.addFlags)
	section(set, scaleDownFlags, f.scaler.addScaleDownFlags)
	showFirst(set, "dry-run", "cloud-provider", "scaler", "repair-namespace-selector", "release-grace", "namespace", "kubeconfig")
}

func (f *runFlags) addProcessFlags(set *pflag.FlagSet) {
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "Path of a kubeconfig. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account")
	set.StringVar(&f.namespace, "namespace", "unmoor-system", "Namespace of Unmoor's Lease, Secret and Service")
	set.BoolVar(&f.dryRun, "dry-run", false, "Report what would be done; change no claim, volume or cloud pool")
	set.BoolVar(&f.leaderElect, "leader-elect", true, "Act only while holding the Lease. Turn off only with a single replica")
	set.Float32Var(&f.qps, "kube-client-qps", 100, "Requests a second to the API server, for each kind")
	set.IntVar(&f.burst, "kube-client-burst", 200, "Requests in a burst to the API server, for each kind")
	set.StringVar(&f.metricsAddress, "metrics-bind-address", ":8080", "Address of /metrics; 0 turns it off")
	set.StringVar(&f.healthAddress, "health-probe-bind-address", ":8081", "Address of /healthz and /readyz; 0 turns it off")
	set.BoolVar(&f.profiling, "profiling", false, "Serve /debug/pprof/ on the metrics address")
	set.StringVar(&f.logFormat, "log-format", "json", "Format of the log: json or text")
	set.IntVarP(&f.verbosity, "v", "v", 0, "Log verbosity")
}

// validate contacts nothing.
func (f *runFlags) validate() error {
	if problems := validation.IsDNS1123Label(f.namespace); len(problems) > 0 {
		return fmt.Errorf("--namespace=%s is not a namespace name: %s", f.namespace, strings.Join(problems, "; "))
	}
	return cmp.Or(
		check(f.qps > 0, "kube-client-qps", f.qps, "more than 0"),
		atLeast("kube-client-burst", f.burst, 1),
		check(f.logFormat == "json" || f.logFormat == "text", "log-format", f.logFormat, "json or text"),
		atLeast("v", f.verbosity, 0),
		checkAddress("metrics-bind-address", f.metricsAddress),
		checkAddress("health-probe-bind-address", f.healthAddress),
		f.repairs.validate(), f.webhook.validate(), f.scaler.validate(),
	)
}

// check names the flag and what it should be, unless its value is valid.
func check[T any](valid bool, flag string, value T, want string) error {
	if valid {
		return nil
	}
	return fmt.Errorf("--%s=%v: want %s", flag, value, want)
}

func atLeast[T cmp.Ordered](flag string, value, least T) error {
	return check(value >= least, flag, value, fmt.Sprint(least, " or more"))
}

func checkAddress(flag, address string) error {
	_, _, err := splitAddress(address)
	return check(err == nil || address == addressOff, flag, address, "[HOST]:PORT, or 0 to turn it off")
}

func (f *runFlags) startLogging() {
	options := &slog.HandlerOptions{Level: slog.Level(-f.verbosity)}
	var handler slog.Handler = slog.NewJSONHandler(os.Stderr, options)
	if f.logFormat == "text" {
		handler = slog.NewTextHandler(os.Stderr, options)
	}
	logger := logr.FromSlogHandler(handler)
	log.SetLogger(logger)
	klog.SetLogger(logger)
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err
}
