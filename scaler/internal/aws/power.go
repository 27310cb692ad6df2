package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const maxFilterValues = 200

// NewPowerReader takes the same settings as New. It calls nothing.
func NewPowerReader(ctx context.Context) (cloud.PowerReader, error) {
	p, err := connect(ctx, cloud.Config{})
	if err != nil {
		return nil, err
	}
	return p.readPower, nil
}

// readPower leaves out an instance that EC2 does not list: it may be too new, or in another account.
func (p *provider) readPower(ctx context.Context, providerIDs []string) (map[string]api.Power, error) {
	ids := map[string]string{}
	for _, providerID := range providerIDs {
		if zone, id, ok := clouds.EC2Instance(providerID); ok && (zone == "" || strings.HasPrefix(zone, p.region)) {
			ids[providerID] = id
		}
	}
	instances, err := p.describeInstances(ctx, slices.Compact(slices.Sorted(maps.Values(ids))))
	powers := map[string]api.Power{}
	for providerID, id := range ids {
		if power := powerOf(instances[id]); power != "" {
			powers[providerID] = power
		}
	}
	return powers, err
}

func powerOf(instance ec2types.Instance) api.Power {
	switch ptr.Deref(instance.State, ec2types.InstanceState{}).Name {
	case ec2types.InstanceStateNamePending, ec2types.InstanceStateNameRunning, ec2types.InstanceStateNameStopping, ec2types.InstanceStateNameShuttingDown:
		return api.PowerRunning
	case ec2types.InstanceStateNameStopped:
		if mayKeepMemory(instance) {
			return api.PowerStopped
		}
		return api.PowerTerminated
	case ec2types.InstanceStateNameTerminated:
		return api.PowerTerminated
	}
	return ""
}

// mayKeepMemory counts a system that switched itself off, since it can suspend to disk without EC2's help.
func mayKeepMemory(stopped ec2types.Instance) bool {
	return stopped.HibernationOptions == nil || aws.ToBool(stopped.HibernationOptions.Configured) ||
		stopped.StateReason == nil || aws.ToString(stopped.StateReason.Code) == "Client.InstanceInitiatedShutdown"
}

// describeInstances returns what it has read even after an error. It uses a filter, because a list of
// IDs fails as a whole if one is unknown.
func (p *provider) describeInstances(ctx context.Context, ids []string) (map[string]ec2types.Instance, error) {
	instances := map[string]ec2types.Instance{}
	for chunk := range slices.Chunk(ids, maxFilterValues) {
		query := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: new("instance-id"), Values: chunk}}}
		for pages := ec2.NewDescribeInstancesPaginator(p.ec2, query); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return instances, fmt.Errorf("read the state of instances: %w", err)
			}
			for _, reservation := range page.Reservations {
				for _, instance := range reservation.Instances {
					instances[aws.ToString(instance.InstanceId)] = instance
				}
			}
		}
	}
	return instances, nil
}
