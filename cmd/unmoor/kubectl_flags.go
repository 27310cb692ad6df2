package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/terminal"
	"unmoor.io/unmoor/internal/view/snapshot"
)

var errNoCluster = errors.New("no cluster to talk to: pass --kubeconfig or set KUBECONFIG")

// kubectlFlags choose a cluster as kubectl's do. They are client-go's, since cli-runtime would link kustomize in.
type kubectlFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// addFlags leaves out --namespace, which each command gives its own meaning.
func (k *kubectlFlags) addFlags(set *pflag.FlagSet) {
	section(set, clusterChoice, func(set *pflag.FlagSet) {
		set.StringVar(&k.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file to use")
		names := clientcmd.RecommendedConfigOverrideFlags("")
		names.ClusterOverrideFlags.APIServer.ShortName = "s"
		names.ContextOverrideFlags.Namespace.LongName = ""
		clientcmd.BindOverrideFlags(&k.overrides, set, names)
	})
}

func (k *kubectlFlags) clientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.overrides)
}

func (k *kubectlFlags) restConfig() (*rest.Config, error) {
	config, err := k.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config.UserAgent = "unmoor/" + buildVersion()
	return config, nil
}

// connect returns an uncached client, and silences the libraries' logs.
func (k *kubectlFlags) connect() (*rest.Config, client.WithWatch, error) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	config, err := k.restConfig()
	if err != nil {
		return nil, nil, err
	}
	// A command makes few requests, one after another.
	config.QPS = -1
	live, err := client.NewWithWatch(config, client.Options{Scheme: api.Scheme()})
	if err != nil {
		return nil, nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return config, live, nil
}

func (k *kubectlFlags) capture(ctx context.Context) (*snapshot.Snapshot, error) {
	_, reader, err := k.connect()
	if err != nil {
		return nil, err
	}
	return snapshot.Capture(ctx, reader, time.Now())
}

func printWarnings(out io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(out, "warning:", terminal.Line(warning))
	}
}
