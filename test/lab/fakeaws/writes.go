package fakeaws

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"unmoor.io/unmoor/test/lab/fakecloud"
)

func setDesiredCapacity(s *fakecloud.State, form url.Values) fakecloud.Reply {
	pool := s.Pool(form.Get("AutoScalingGroupName"))
	if pool == nil {
		return invalid("AutoScalingGroup name not found")
	}
	desired, err := strconv.ParseInt(form.Get("DesiredCapacity"), 10, 32)
	switch {
	case err != nil:
		return invalid("DesiredCapacity must be a number")
	case int32(desired) > pool.Max:
		return invalid(fmt.Sprintf("New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", desired, pool.Max))
	case int32(desired) < pool.Min:
		return invalid(fmt.Sprintf("New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", desired, pool.Min))
	}
	s.SetDesired(pool, int32(desired))
	return queryResult("SetDesiredCapacity", struct{}{})
}

func (c *Cloud) launchInstances(s *fakecloud.State, form url.Values) fakecloud.Reply {
	token, zone := form.Get("ClientToken"), form.Get("AvailabilityZones.member.1")
	if reply, repeated := c.launches[token]; repeated {
		return reply
	}
	pool := s.Pool(form.Get("AutoScalingGroupName"))
	count, err := strconv.ParseInt(form.Get("RequestedCapacity"), 10, 32)
	switch {
	case pool == nil:
		return invalid("AutoScalingGroup name not found")
	case token == "" || len(token) > 64:
		return invalid("ClientToken must have from 1 to 64 characters")
	case err != nil || count < 1 || count > 100:
		return invalid("RequestedCapacity must be from 1 to 100")
	case pool.Desired+int32(count) > pool.Max:
		return invalid("RequestedCapacity would take the group above its max size")
	case pool.AWS.LaunchConfiguration || pool.AWS.BlendsSpot || pool.AWS.WarmPool:
		return invalid("The group's configuration does not support LaunchInstances")
	case !slices.Contains(pool.Zones, zone):
		return invalid("The group does not use the Availability Zone " + zone)
	}

	type collection struct {
		AvailabilityZone string
		IDs              []string `xml:"InstanceIds>member"`
	}
	type launchError struct{ AvailabilityZone, ErrorCode, ErrorMessage string }
	var result struct {
		Instances []collection  `xml:"Instances>member"`
		Errors    []launchError `xml:"Errors>member"`
	}
	if shortage := pool.ShortageIn(zone); shortage != "" {
		code, message := shortageError(pool, shortage, zone)
		result.Errors = []launchError{{zone, code, message}}
	} else {
		launched := collection{AvailabilityZone: zone}
		for _, machine := range s.Launch(pool, zone, int32(count)) {
			launched.IDs = append(launched.IDs, machine.ID)
		}
		result.Instances = []collection{launched}
	}
	c.launches[token] = queryResult("LaunchInstances", result)
	return c.launches[token]
}

func terminateInstance(s *fakecloud.State, form url.Values) fakecloud.Reply {
	const operation = "TerminateInstanceInAutoScalingGroup"
	id := form.Get("InstanceId")
	decrement, err := strconv.ParseBool(form.Get("ShouldDecrementDesiredCapacity"))
	pool, machine := findInstance(s.Pools(), id)
	missing := machine == nil || machine.Phase == fakecloud.Gone
	switch {
	case err != nil:
		return invalid("ShouldDecrementDesiredCapacity is required")
	case missing && s.Behaviour.DeniesMissing:
		return refusal("autoscaling", operation, fakecloud.Deny)
	case missing:
		return invalid("Instance Id not found - No managed instance found for instance ID: " + id)
	case strings.HasPrefix(machine.Reported, "Warmed:"):
		return invalid("The instance " + id + " is in a warm pool")
	}
	lowers := decrement && (machine.Phase != fakecloud.Terminating || s.Behaviour.RepeatsDecrement)
	if lowers && pool.Desired <= pool.Min {
		return invalid(fmt.Sprintf("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate group's min size constraint.", pool.Min))
	}
	s.Terminate(pool, machine, decrement)
	return queryResult(operation, struct{ Activity activity }{activity{
		ID:                   fmt.Sprintf("%s-%d", id, machine.Terminations),
		AutoScalingGroupName: pool.Name,
		Description:          "Terminating EC2 instance: " + id,
		StatusCode:           "InProgress",
		StartTime:            timestamp(time.Now()),
	}})
}
