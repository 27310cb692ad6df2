package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
)

// findDead asks EC2 about the members that may be dead, which a group's own states do not tell: an
// instance waits on its termination hook whether it runs or not.
func (p *provider) findDead(ctx context.Context, group *types.AutoScalingGroup) {
	name := aws.ToString(group.AutoScalingGroupName)
	known := p.dead.Get(name)
	var dead, suspects []string
	for _, instance := range group.Instances {
		id := aws.ToString(instance.InstanceId)
		state, _ := stateOf(instance.LifecycleState)
		if slices.Contains(known, id) {
			dead = append(dead, id)
		} else if state == api.InstanceTerminating || strings.EqualFold(aws.ToString(instance.HealthStatus), "Unhealthy") {
			suspects = append(suspects, id)
		}
	}
	instances, err := p.describeInstances(ctx, suspects)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether terminating instances are off", "pool", name)
	}
	for id, instance := range instances {
		// A stopped instance can start again.
		if instanceState(instance) == ec2types.InstanceStateNameTerminated {
			dead = append(dead, id)
		}
	}
	p.dead.Set(name, dead)
}
