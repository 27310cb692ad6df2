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
	p.mutex.Lock()
	known := p.dead[name]
	p.mutex.Unlock()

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
	confirmed, err := p.terminated(ctx, suspects)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether terminating instances are off", "pool", name)
	}

	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.dead[name] = append(dead, confirmed...)
}

// terminated leaves out stopped instances, which can start again.
func (p *provider) terminated(ctx context.Context, ids []string) ([]string, error) {
	instances, err := p.describeInstances(ctx, ids)
	return slices.DeleteFunc(ids, func(id string) bool { return instanceState(instances[id]) != ec2types.InstanceStateNameTerminated }), err
}
