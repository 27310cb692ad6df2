// Package aws scales EC2 Auto Scaling groups.
package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	// specTTL is how long discovery caches an EKS node group, and the version that $Latest or $Default stands for.
	specTTL = 30 * time.Second
	// The API's limits for one DescribeAutoScalingGroups call.
	maxGroups  = 100
	maxFilters = 5
)

type provider struct {
	discovery   cloud.Discovery
	region      string
	autoscaling *autoscaling.Client
	ec2         *ec2.Client
	eks         *eks.Client

	limiter    cloud.Limiter
	sizeGuard  *cloud.SizeGuard
	failures   cloud.FailureLog
	unanswered cloud.ByName[unansweredLaunch]

	launchSources cloud.TTLCache[launchSource]
	instanceTypes cloud.TTLCache[instanceType]
	nodegroups    cloud.TTLCache[ekstypes.Nodegroup]
	// eksSilentAt is when a call to EKS last timed out.
	eksSilentAt atomic.Pointer[time.Time]

	// refusedToAim is when LaunchInstances was last refused for each group.
	refusedToAim cloud.ByName[time.Time]
}

// New takes its region, endpoint and credentials from the SDK's usual environment. It calls nothing.
func New(ctx context.Context, options cloud.Config) (cloud.Provider, error) {
	return connect(ctx, options)
}

func connect(ctx context.Context, options cloud.Config) (*provider, error) {
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the AWS settings: %w", err)
	}
	if settings.Region == "" {
		return nil, errors.New("no AWS region is set: set AWS_REGION")
	}
	p := &provider{
		discovery: options.Discovery,
		sizeGuard: cloud.NewSizeGuard(options.ReadLag),
		region:    settings.Region,
	}
	// A retried write may act twice, and a retried read sleeps. The scaler knows when to try again.
	settings.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	settings.RetryMaxAttempts = 0
	settings.APIOptions = append(slices.Clone(settings.APIOptions), p.addRateLimit)
	p.autoscaling = autoscaling.NewFromConfig(settings)
	p.ec2 = ec2.NewFromConfig(settings)
	p.eks = eks.NewFromConfig(settings)
	return p, nil
}

func (p *provider) Pools(ctx context.Context) ([]cloud.Pool, error) {
	groups := map[string]*types.AutoScalingGroup{}
	for _, query := range p.queries() {
		found, err := p.describeGroups(ctx, query)
		if err != nil {
			return nil, fmt.Errorf("list Auto Scaling groups: %w", err)
		}
		maps.Copy(groups, found)
	}
	maps.DeleteFunc(groups, func(_ string, group *types.AutoScalingGroup) bool { return !p.manages(group) })
	for _, named := range p.discovery.Named {
		if _, found := groups[named.Name]; !found {
			groups[named.Name] = nil
		}
	}
	return cloud.ReadAll(slices.Collect(maps.Keys(groups)), func(name string) (cloud.Pool, error) {
		group := groups[name]
		if group == nil {
			return cloud.Pool{}, p.errNoGroup(name)
		}
		return p.read(ctx, group, specTTL)
	}), nil
}

func (p *provider) Pool(ctx context.Context, name string) (cloud.Pool, error) {
	group, err := p.describeGroup(ctx, name)
	if err != nil {
		return cloud.Pool{}, err
	}
	return p.read(ctx, group, cloud.Forever)
}

func (p *provider) errNoGroup(name string) error {
	return fmt.Errorf("%w: %s has no Auto Scaling group %s that the flags select", cloud.ErrNotFound, p.region, name)
}

// queries together find every managed group, and perhaps others.
func (p *provider) queries() []autoscaling.DescribeAutoScalingGroupsInput {
	var queries []autoscaling.DescribeAutoScalingGroupsInput
	for _, selector := range p.discovery.Selectors {
		var filters []types.Filter
		for _, key := range slices.Sorted(maps.Keys(selector.Tags)) {
			if value := selector.Tags[key]; value == "" {
				filters = append(filters, types.Filter{Name: new("tag-key"), Values: []string{key}})
			} else {
				filters = append(filters, types.Filter{Name: new("tag:" + key), Values: []string{value}})
			}
		}
		queries = append(queries, autoscaling.DescribeAutoScalingGroupsInput{Filters: filters[:min(len(filters), maxFilters)]})
	}
	for chunk := range slices.Chunk(p.discovery.Named, maxGroups) {
		var query autoscaling.DescribeAutoScalingGroupsInput
		for _, named := range chunk {
			query.AutoScalingGroupNames = append(query.AutoScalingGroupNames, named.Name)
		}
		queries = append(queries, query)
	}
	return queries
}

func (p *provider) describeGroup(ctx context.Context, name string) (*types.AutoScalingGroup, error) {
	groups, err := p.describeGroups(ctx, autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return nil, fmt.Errorf("read group %s: %w", name, err)
	}
	if groups[name] == nil || !p.manages(groups[name]) {
		return nil, p.errNoGroup(name)
	}
	return groups[name], nil
}

func (p *provider) describeGroups(ctx context.Context, query autoscaling.DescribeAutoScalingGroupsInput) (map[string]*types.AutoScalingGroup, error) {
	query.MaxRecords = aws.Int32(maxGroups)
	groups := map[string]*types.AutoScalingGroup{}
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(p.autoscaling, &query); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, group := range page.AutoScalingGroups {
			groups[aws.ToString(group.AutoScalingGroupName)] = &group
		}
	}
	return groups, nil
}

func (p *provider) manages(group *types.AutoScalingGroup) bool {
	_, named := p.discovery.Lookup(clouds.AWS, aws.ToString(group.AutoScalingGroupName))
	tags := tagsOf(group)
	return named || slices.ContainsFunc(p.discovery.Selectors, func(selector cloud.Selector) bool { return selector.Matches(tags) })
}

func tagsOf(group *types.AutoScalingGroup) map[string]string {
	tags := make(map[string]string, len(group.Tags))
	for _, tag := range group.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}
