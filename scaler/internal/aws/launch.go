package aws

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	// maxLaunch is the most instances that one LaunchInstances call takes.
	maxLaunch = 100
	// aimPause is how long a group grows by zone balancing after LaunchInstances was refused.
	aimPause = time.Hour
	// A call whose outcome is unknown is repeated with its token, after repeatDelay, up to maxAttempts in all.
	repeatDelay = 500 * time.Millisecond
	maxAttempts = 8
	// maxReads is how often the read after a launch is tried, since the size waits for it.
	maxReads = 3
	// attemptTimeout leaves time to ask again after a call that hangs.
	attemptTimeout = 3 * time.Second
)

// canAim reports whether LaunchInstances is both allowed and of any use.
func (p *provider) canAim(group *types.AutoScalingGroup) bool {
	if len(group.AvailabilityZones) < 2 || templateOf(group) == nil || group.WarmPoolConfiguration != nil {
		return false
	}
	if policy := group.MixedInstancesPolicy; policy != nil && blendsMarkets(policy.InstancesDistribution) {
		return false
	}
	return time.Since(p.refusedToAim.Get(aws.ToString(group.AutoScalingGroupName))) > aimPause
}

func blendsMarkets(distribution *types.InstancesDistribution) bool {
	if distribution == nil {
		return false
	}
	percent := distribution.OnDemandPercentageAboveBaseCapacity
	onDemand := percent == nil || *percent == 100
	spot := percent != nil && *percent == 0 && aws.ToInt32(distribution.OnDemandBaseCapacity) == 0
	return len(distribution.DistributionSegments) > 0 || !onDemand && !spot
}

// growInZone launches instances, then sees to it that the group's size covers them. It is not
// documented that a launch raises the size, and a group above its size sheds an instance of its own choice.
func (p *provider) growInZone(ctx context.Context, pool cloud.Pool, growth cloud.Growth) error {
	if err := p.sizeGuard.Check(pool.Name, pool.Desired); err != nil {
		return err
	}
	growth.Token = cmp.Or(p.takeToken(pool, growth), growth.Token, rand.Text())
	launchCtx := ctx
	if deadline, ok := ctx.Deadline(); ok {
		// The last quarter of the time is for the size.
		var cancel context.CancelFunc
		launchCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	launched, err := p.launch(launchCtx, pool, growth)
	if launched == 0 && (err == nil || cloud.HadNoEffect(err)) {
		return p.stopAimingIfRefused(pool.Name, err)
	}

	unknown := err != nil && !cloud.HadNoEffect(err)
	sizeErr := p.raiseSizeToMatch(ctx, pool, launched, unknown)
	if unknown {
		p.unanswered.Set(pool.Name, unansweredLaunch{growth, pool.Desired})
		p.sizeGuard.Wrote(pool.Name, pool.Desired+growth.Add, err)
		return err
	}
	if err != nil {
		p.failures.Add(pool.Name, cloud.Failure{ID: growth.Token, Time: time.Now(), Err: err})
	}
	// These causes stay unwrapped: they would tell the caller that nothing happened.
	switch {
	case sizeErr != nil:
		return fmt.Errorf("launched %d instances, but could not raise the size to match: %s", launched, sizeErr.Error())
	case err != nil:
		return fmt.Errorf("launched only %d of %d instances: %s", launched, growth.Add, err.Error())
	}
	return nil
}

// launch returns how many new instances it is sure of, and why there are no more.
func (p *provider) launch(ctx context.Context, pool cloud.Pool, growth cloud.Growth) (launched int32, err error) {
	for asked := int32(0); asked < growth.Add; asked += maxLaunch {
		count := min(growth.Add-asked, maxLaunch)
		// A token has at most 64 characters, and may not be reused with other parameters.
		token := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %d", growth.Token, pool.Name, growth.Zone, asked, count))
		reply, err := p.launchUntilAnswered(ctx, &autoscaling.LaunchInstancesInput{
			AutoScalingGroupName: &pool.Name,
			AvailabilityZones:    []string{growth.Zone},
			RequestedCapacity:    &count,
			ClientToken:          new(hex.EncodeToString(token[:])),
			RetryStrategy:        types.RetryStrategyNone,
		})
		if err != nil {
			return launched, err
		}
		for _, collection := range reply.Instances {
			for _, id := range collection.InstanceIds {
				count--
				// A repeated token brings back instances that the size may cover already.
				if !slices.ContainsFunc(pool.Machines, func(machine cloud.Machine) bool { return machine.ID == id }) {
					launched++
				}
			}
		}
		if count > 0 {
			return launched, shortfallError(reply.Errors)
		}
	}
	return launched, nil
}

// launchUntilAnswered relies on the token: AWS answers a repeat with the outcome of the first call.
func (p *provider) launchUntilAnswered(ctx context.Context, input *autoscaling.LaunchInstancesInput) (*autoscaling.LaunchInstancesOutput, error) {
	attempt := func() (*autoscaling.LaunchInstancesOutput, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		return p.autoscaling.LaunchInstances(ctx, input)
	}
	reply, unknown := attempt()
	if unknown == nil || cloud.HadNoEffect(unknown) {
		return reply, unknown
	}
	for range maxAttempts - 1 {
		select {
		case <-ctx.Done():
			return nil, unknown
		case <-time.After(repeatDelay):
		}
		switch reply, err := attempt(); {
		case err == nil:
			return reply, nil
		case cloud.HadNoEffect(err):
			// The refusal of a repeat says nothing about the first call.
			return nil, unknown
		}
	}
	return nil, unknown
}

func shortfallError(failures []types.LaunchInstancesError) error {
	if len(failures) == 0 {
		return fmt.Errorf("%w: fewer instances came than were asked for", cloud.ErrNoCapacity)
	}
	return launchError(aws.ToString(failures[0].ErrorCode) + ": " + aws.ToString(failures[0].ErrorMessage))
}

// raiseSizeToMatch raises the size by the instances that were launched, unless the launch did so. If their
// number is unknown, it goes by the members that it finds.
func (p *provider) raiseSizeToMatch(ctx context.Context, before cloud.Pool, launched int32, unknown bool) error {
	size := before.Desired + launched
	group, err := p.describeGroup(ctx, before.Name)
	for attempt := 1; err != nil && attempt < maxReads && ctx.Err() == nil; attempt++ {
		time.Sleep(repeatDelay)
		group, err = p.describeGroup(ctx, before.Name)
	}
	if err == nil && unknown {
		size = max(size, cloud.Pool{Machines: machines(group, nil)}.Staying())
	}
	p.sizeGuard.Wrote(before.Name, size, nil)
	if err != nil {
		// A size is absolute. Written blind, it could undo another writer's growth, and the group would shed busy machines.
		return err
	}
	if current := aws.ToInt32(group.DesiredCapacity); current >= size {
		p.sizeGuard.Saw(before.Name, current)
		return nil
	}
	return p.setSize(ctx, before.Name, size)
}

// stopAimingIfRefused falls back to zone balancing, which needs fewer rights and suits every group.
func (p *provider) stopAimingIfRefused(group string, err error) error {
	if !errors.Is(err, cloud.ErrDenied) && !errors.Is(err, cloud.ErrRejected) {
		return err
	}
	p.refusedToAim.Set(group, time.Now())
	return fmt.Errorf("%w: it grows by zone balancing from now on, after %s", cloud.ErrConflict, err.Error())
}
