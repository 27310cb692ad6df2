package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// read makes a Pool of a group. Its cached launch template and node group may be up to maxAge old.
func (p *provider) read(ctx context.Context, group *types.AutoScalingGroup, maxAge time.Duration) (cloud.Pool, error) {
	pool := cloud.Pool{
		Name:    aws.ToString(group.AutoScalingGroupName),
		Min:     aws.ToInt32(group.MinSize),
		Max:     aws.ToInt32(group.MaxSize),
		Desired: aws.ToInt32(group.DesiredCapacity),
		Zones:   slices.Sorted(slices.Values(group.AvailabilityZones)),
		Skipped: skipReason(group),
	}
	p.sizeGuard.Saw(pool.Name, pool.Desired)
	p.forgetAnswered(pool)
	named, isNamed := p.discovery.Lookup(clouds.AWS, pool.Name)
	pool.Clusters = p.discovery.Clusters(tagsOf(group), isNamed)
	if isNamed {
		// AWS enforces the group's own limits, so the flag can only narrow them.
		if named.Min > pool.Max || named.Max < pool.Min {
			pool.Skipped = fmt.Sprintf("--nodes allows %d to %d machines, but the group allows %d to %d", named.Min, named.Max, pool.Min, pool.Max)
		} else {
			pool.Min, pool.Max = max(pool.Min, named.Min), min(pool.Max, named.Max)
		}
	}
	pool.Rebalances = len(pool.Zones) > 1 && !suspended(group, "AZRebalance")
	if pool.Skipped != "" {
		pool.Machines = machines(group, nil)
		return pool, nil
	}

	spec, err := p.launchSpec(ctx, group, maxAge)
	if err != nil {
		return cloud.Pool{}, fmt.Errorf("read group %s: %w", pool.Name, err)
	}
	pool.Machines = machines(group, &spec)
	if err := spec.describe(&pool, p.region, tagsOf(group)); err != nil {
		pool.Skipped = err.Error()
	}
	pool.AimsAtZones, pool.Unshrinkable = p.canAim(group), unshrinkable(group, spec.nodegroup, pool)
	pool.Failures = p.failures.Recent(pool.Name)
	if pool.Staying() < pool.Desired {
		pool.Failures = append(pool.Failures, p.failedActivities(ctx, pool.Name)...)
	}
	slices.SortStableFunc(pool.Failures, func(a, b cloud.Failure) int { return a.Time.Compare(b.Time) })
	return pool, nil
}

func skipReason(group *types.AutoScalingGroup) string {
	weighted := slices.ContainsFunc(overridesOf(group), func(override types.LaunchTemplateOverrides) bool {
		return override.WeightedCapacity != nil && *override.WeightedCapacity != "1"
	})
	switch unit := aws.ToString(group.DesiredCapacityType); {
	case group.Status != nil:
		return "the group's status is " + *group.Status
	case group.Operator != nil && group.Operator.Principal != nil:
		return "only " + *group.Operator.Principal + " may change this group"
	case weighted:
		return "the group has weighted capacity, so its size is not a number of machines"
	case unit != "" && unit != "units":
		return "the group's size is in " + unit + ", not machines"
	case suspended(group, "Launch"):
		return "the group's Launch process is suspended"
	case group.LaunchConfigurationName == nil && templateOf(group) == nil:
		return "the group has neither a launch template nor a launch configuration"
	}
	return ""
}

func unshrinkable(group *types.AutoScalingGroup, managed *nodegroup, pool cloud.Pool) string {
	switch {
	case managed != nil && managed.Status == ekstypes.NodegroupStatusUpdating:
		// An update adds empty nodes for the pods of the old ones, and sets the size itself.
		return "EKS is updating the node group"
	case suspended(group, "Terminate"):
		return "the group's Terminate process is suspended"
	case pool.Staying() > pool.Desired:
		// If the machine is the one that AWS means to shed, lowering the size makes it pick another.
		return "the group has more instances than its size"
	}
	return ""
}

func suspended(group *types.AutoScalingGroup, process string) bool {
	return slices.ContainsFunc(group.SuspendedProcesses, func(suspended types.SuspendedProcess) bool {
		return aws.ToString(suspended.ProcessName) == process
	})
}

// machines lists a group's members. Without a spec, none counts as outdated.
func machines(group *types.AutoScalingGroup, spec *launchSpec) []cloud.Machine {

	listed := make([]cloud.Machine, 0, len(group.Instances))
	for _, instance := range group.Instances {
		state, member := stateOf(instance.LifecycleState)
		if !member {
			continue
		}
		id, zone := aws.ToString(instance.InstanceId), aws.ToString(instance.AvailabilityZone)
		listed = append(listed, cloud.Machine{
			ID:         id,
			ProviderID: "aws:///" + zone + "/" + id,
			Zone:       zone,
			State:      state,

			Outdated: spec != nil && spec.outdates(instance),
		})
	}
	return listed
}

// stateOf reduces a lifecycle state. Instances that someone has set aside are not members: they do
// not count toward the group's size, and are not the scaler's to remove.
func stateOf(state types.LifecycleState) (reduced api.InstanceState, member bool) {
	switch stage, _, _ := strings.Cut(string(state), ":"); stage {
	case "Warmed", "EnteringStandby", "Standby", "Detaching", "Detached":
		return "", false
	case "Pending":
		return api.InstanceStarting, true
	case "InService", "ReplacingRootVolume", "RootVolumeReplaced":
		return api.InstanceRunning, true
	default:
		// This is also the safe reading of an unknown state: neither capacity nor a target.
		return api.InstanceTerminating, true
	}
}

// failedActivities reads the newest page of failed launches. Without it the pool still backs off, at
// its provision timeout, so an error here does not fail the read.
func (p *provider) failedActivities(ctx context.Context, group string) []cloud.Failure {
	page, err := p.autoscaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: &group,
		Filters: []types.Filter{{
			Name:   new("StartTimeLowerBound"),
			Values: []string{time.Now().Add(-cloud.FailureAge).UTC().Format(time.RFC3339)},
		}},
	})
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot tell whether launches have failed", "pool", group)
		return nil
	}
	var failures []cloud.Failure
	for _, activity := range page.Activities {
		failed := activity.StatusCode == types.ScalingActivityStatusCodeFailed || activity.StatusCode == types.ScalingActivityStatusCodeCancelled
		if !failed || strings.HasPrefix(aws.ToString(activity.Description), "Terminating") {
			continue
		}
		failures = append(failures, cloud.Failure{
			ID:   aws.ToString(activity.ActivityId),
			Time: aws.ToTime(cmp.Or(activity.EndTime, activity.StartTime)),
			Err:  launchError(aws.ToString(activity.StatusMessage)),
		})
	}
	return failures
}
