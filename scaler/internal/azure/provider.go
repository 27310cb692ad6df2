// Package azure scales Azure virtual machine scale sets.
package azure

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	// sizesTTL is how long discovery caches the list of machine sizes, which is slow to read.
	sizesTTL = time.Hour
	// apiVersion is one that Azure China is known to serve. The SDK's own is newer.
	apiVersion = "2025-04-01"
)

type scaleSet = armcompute.VirtualMachineScaleSet

type provider struct {
	discovery cloud.Discovery
	settings  settings

	sets        *armcompute.VirtualMachineScaleSetsClient
	uniformVMs  *armcompute.VirtualMachineScaleSetVMsClient
	flexibleVMs *armcompute.VirtualMachinesClient
	skus        *armcompute.ResourceSKUsClient

	limits    *rateLimit
	sizeGuard *cloud.SizeGuard
	failures  cloud.FailureLog
	writes    cloud.ByName[*writes]
	// sizes holds each location's machine sizes, by lower-case name.
	sizes cloud.TTLCache[map[string]size]
}

// New takes its subscription, resource group, endpoints and credentials from the environment. It
// calls nothing.
func New(_ context.Context, options cloud.Config) (cloud.Provider, error) {
	p, err := connect(options)
	if err != nil {
		return nil, err
	}
	return p, p.settings.checkScaling()
}

func connect(options cloud.Config) (*provider, error) {
	settings, err := loadSettings()
	if err != nil {
		return nil, err
	}
	credential, err := settings.credential()
	if err != nil {
		return nil, err
	}
	p := &provider{
		discovery: options.Discovery, settings: settings, limits: &rateLimit{host: settings.endpoint.Hostname()},
		sizeGuard: cloud.NewSizeGuard(options.ReadLag),
	}
	clientOptions := arm.ClientOptions{
		DisableRPRegistration: true,
		ClientOptions: azcore.ClientOptions{
			Cloud: settings.cloud,
			// A retried write may act twice, and a retried read sleeps. The scaler knows when to try again.
			Retry:           policy.RetryOptions{MaxRetries: -1},
			PerCallPolicies: []policy.Policy{p.limits},
		},
	}
	// Machine sizes have API versions of their own.
	if p.skus, err = armcompute.NewResourceSKUsClient(settings.subscription, credential, new(clientOptions)); err != nil {
		return nil, fmt.Errorf("set up the Azure clients: %w", err)
	}
	clientOptions.APIVersion = apiVersion
	clients, err := armcompute.NewClientFactory(settings.subscription, credential, &clientOptions)
	if err != nil {
		return nil, fmt.Errorf("set up the Azure clients: %w", err)
	}
	p.sets = clients.NewVirtualMachineScaleSetsClient()
	p.uniformVMs = clients.NewVirtualMachineScaleSetVMsClient()
	p.flexibleVMs = clients.NewVirtualMachinesClient()
	return p, nil
}

func (p *provider) Pools(ctx context.Context) ([]cloud.Pool, error) {
	if err := p.limits.takeScan(); err != nil {
		return nil, err
	}
	sets, err := p.listSets(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, set := range sets {
		names = append(names, value(set.Name))
	}
	for _, named := range p.discovery.Named {
		if sets[strings.ToLower(named.Name)] == nil {
			names = append(names, named.Name)
		}
	}
	return cloud.ReadAll(names, func(name string) (cloud.Pool, error) {
		set := sets[strings.ToLower(name)]
		if set == nil {
			return cloud.Pool{}, p.errNoSet(name)
		}
		return p.read(ctx, set, sizesTTL)
	}), nil
}

func (p *provider) Pool(ctx context.Context, name string) (cloud.Pool, error) {
	set, err := p.getSet(ctx, name)
	if err != nil {
		return cloud.Pool{}, err
	}
	if set == nil || !p.manages(set) {
		return cloud.Pool{}, p.errNoSet(name)
	}
	return p.read(ctx, set, cloud.Forever)
}

func (p *provider) errNoSet(name string) error {
	return fmt.Errorf("%w: resource group %s has no scale set %s that the flags select", cloud.ErrNotFound, p.settings.resourceGroup, name)
}

// getSet turns to the list when the set's own rate limit for reads is used up.
func (p *provider) getSet(ctx context.Context, name string) (*scaleSet, error) {
	if p.limits.limiter.Empty(setReads(name)) {
		sets, err := p.listSets(ctx)
		return sets[strings.ToLower(name)], err
	}
	reply, err := p.sets.Get(ctx, p.settings.resourceGroup, name, nil)
	if err != nil {
		return nil, fmt.Errorf("read scale set %s: %w", name, translate(err))
	}
	return &reply.VirtualMachineScaleSet, nil
}

// listSets returns the managed sets by lower-case name.
func (p *provider) listSets(ctx context.Context) (map[string]*scaleSet, error) {
	sets := map[string]*scaleSet{}
	err := eachPage(ctx, p.sets.NewListPager(p.settings.resourceGroup, nil), func(page armcompute.VirtualMachineScaleSetsClientListResponse) {
		for _, set := range page.Value {
			if p.manages(set) {
				sets[strings.ToLower(value(set.Name))] = set
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list the scale sets in %s: %w", p.settings.resourceGroup, err)
	}
	return sets, nil
}

func (p *provider) selector(set *scaleSet) (cloud.Selector, bool) {
	tags := foldedTags(set)
	for _, selector := range p.discovery.Selectors {
		if selector.Matches(tags) {
			return selector, true
		}
	}
	return cloud.Selector{}, false
}

func (p *provider) manages(set *scaleSet) bool {
	_, named := p.discovery.Lookup(clouds.Azure, value(set.Name))
	_, selected := p.selector(set)
	return named || selected
}

// foldedTags has lower-case keys, since Azure ignores the case of tag names.
func foldedTags(set *scaleSet) map[string]string {
	tags := make(map[string]string, len(set.Tags))
	for key, tag := range set.Tags {
		tags[strings.ToLower(key)] = value(tag)
	}
	return tags
}

func eachPage[Page any](ctx context.Context, pages *runtime.Pager[Page], visit func(Page)) error {
	for pages.More() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return translate(err)
		}
		visit(page)
	}
	return nil
}

// value reads one of the SDK's fields, all of which are optional.
func value[T any](field *T) T {
	if field == nil {
		var zero T
		return zero
	}
	return *field
}
