package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"unmoor.io/unmoor/test/lab/fakecloud"
)

type group struct {
	AutoScalingGroupName              string
	MinSize, MaxSize, DesiredCapacity int32
	AvailabilityZones                 []string `xml:"AvailabilityZones>member"`
	LaunchConfigurationName           string   `xml:",omitempty"`
	LaunchTemplate                    *templateReference
	MixedInstancesPolicy              *mixedPolicy
	Instances                         []instance `xml:"Instances>member"`
	Tags                              []tag      `xml:"Tags>member"`
	SuspendedProcesses                []process  `xml:"SuspendedProcesses>member"`
	WarmPoolConfiguration             *struct{ PoolState string }
	Operator                          *struct{ Principal string }
}

type templateReference struct {
	ID      string `xml:"LaunchTemplateId"`
	Name    string `xml:"LaunchTemplateName"`
	Version string
}

type mixedPolicy struct {
	Template        templateReference `xml:"LaunchTemplate>LaunchTemplateSpecification"`
	Overrides       []override        `xml:"LaunchTemplate>Overrides>member"`
	OnDemandPercent int               `xml:"InstancesDistribution>OnDemandPercentageAboveBaseCapacity"`
}

type override struct {
	InstanceType         string `xml:",omitempty"`
	WeightedCapacity     string `xml:",omitempty"`
	InstanceRequirements *requirements
}

type requirements struct {
	Cores  int `xml:"VCpuCount>Min"`
	Memory int `xml:"MemoryMiB>Min"`
}

type instance struct {
	ID                                                           string `xml:"InstanceId"`
	InstanceType, AvailabilityZone, LifecycleState, HealthStatus string
	LaunchConfigurationName                                      string `xml:",omitempty"`
	LaunchTemplate                                               *templateReference
}

type tag struct{ Key, Value string }

type process struct{ ProcessName string }

func describeGroups(s *fakecloud.State, form url.Values) fakecloud.Reply {
	size, err := strconv.Atoi(cmp.Or(form.Get("MaxRecords"), "50"))
	names := list(form, "AutoScalingGroupNames.member")
	if err != nil || size < 1 || size > 100 || len(names) > size {
		return invalid("MaxRecords must be from 1 to 100, and no less than the number of names")
	}
	wanted := filters(form, "Filters.member", "Values.member")
	var matching []*fakecloud.PoolState
	for _, pool := range s.Visible() {
		if (len(names) == 0 || slices.Contains(names, pool.Name)) && passes(tagsOf(pool), wanted) {
			matching = append(matching, pool)
		}
	}
	var result struct {
		Groups    []group `xml:"AutoScalingGroups>member"`
		NextToken string  `xml:",omitempty"`
	}
	matching, result.NextToken = fakecloud.Page(s, matching, form.Get("NextToken"), size)
	for _, pool := range matching {
		result.Groups = append(result.Groups, groupOf(pool))
	}
	return queryResult("DescribeAutoScalingGroups", result)
}

func passes(tags []tag, wanted []filter) bool {
	for _, f := range wanted {
		if !slices.ContainsFunc(tags, func(t tag) bool {
			if f.name == "tag-key" {
				return slices.Contains(f.values, t.Key)
			}
			return (f.name == "tag-value" || f.name == "tag:"+t.Key) && slices.Contains(f.values, t.Value)
		}) {
			return false
		}
	}
	return true
}

func tagsOf(pool *fakecloud.PoolState) []tag {
	const prefix = "k8s.io/cluster-autoscaler/node-template/"
	values := map[string]string{}
	if !pool.Undiscoverable {
		values[enabledTag], values[clusterTag] = "true", "owned"
	}
	if pool.Managed {
		values["eks:cluster-name"], values["eks:nodegroup-name"] = clusterName, pool.Name
	} else {
		for key, value := range pool.Labels {
			values[prefix+"label/"+key] = value
		}
		for _, taint := range pool.Taints {
			values[prefix+"taint/"+taint.Key] = taint.Value + ":" + string(taint.Effect)
		}
	}
	maps.Copy(values, pool.Tags)
	var tags []tag
	for _, key := range slices.Sorted(maps.Keys(values)) {
		tags = append(tags, tag{key, values[key]})
	}
	return tags
}

func groupOf(pool *fakecloud.PoolState) group {
	g := group{
		AutoScalingGroupName: pool.Name,
		MinSize:              pool.Min,
		MaxSize:              pool.Max,
		DesiredCapacity:      pool.Desired,
		AvailabilityZones:    pool.Zones,
		Tags:                 tagsOf(pool),
	}
	options := pool.AWS
	switch {
	case options.LaunchConfiguration:
		g.LaunchConfigurationName = configurationName(pool, templateVersion(pool.Size, pool.Image))
	case len(options.MixedSizes) > 0 || options.BlendsSpot || options.Weighted || options.ByAttributes:
		g.MixedInstancesPolicy = policyOf(pool)
	default:
		g.LaunchTemplate = templateOf(pool, "$Latest")
	}
	for _, name := range options.Suspended {
		g.SuspendedProcesses = append(g.SuspendedProcesses, process{name})
	}
	if options.WarmPool {
		g.WarmPoolConfiguration = &struct{ PoolState string }{"Stopped"}
	}
	if options.Operator != "" {
		g.Operator = &struct{ Principal string }{options.Operator}
	}
	for _, machine := range pool.Members() {
		g.Instances = append(g.Instances, instanceOf(pool, machine))
	}
	return g
}

func policyOf(pool *fakecloud.PoolState) *mixedPolicy {
	policy := &mixedPolicy{Template: *templateOf(pool, "$Latest"), OnDemandPercent: 100}
	if pool.AWS.BlendsSpot {
		policy.OnDemandPercent = 50
	} else if pool.Spot {
		policy.OnDemandPercent = 0
	}
	if pool.AWS.ByAttributes {
		policy.Overrides = []override{{InstanceRequirements: &requirements{Cores: 4, Memory: 16384}}}
		return policy
	}
	for _, size := range append([]fakecloud.Size{pool.Size}, pool.AWS.MixedSizes...) {
		entry := override{InstanceType: instanceTypes[size].name}
		if pool.AWS.Weighted {
			entry.WeightedCapacity = strconv.Itoa(instanceTypes[size].cores)
		}
		policy.Overrides = append(policy.Overrides, entry)
	}
	return policy
}

func instanceOf(pool *fakecloud.PoolState, machine *fakecloud.Machine) instance {
	state := "InService"
	switch {
	case machine.Reported != "":
		state = machine.Reported
	case machine.Phase == fakecloud.Starting:
		state = "Pending"
	case machine.Phase == fakecloud.Terminating && pool.Trouble.HoldTerminations:
		state = "Terminating:Wait"
	case machine.Phase == fakecloud.Terminating:
		state = "Terminating"
	}
	member := instance{
		ID:               machine.ID,
		InstanceType:     instanceTypes[machine.Size].name,
		AvailabilityZone: machine.Zone,
		LifecycleState:   state,
		HealthStatus:     "Healthy",
	}
	if machine.Off {
		member.HealthStatus = "Unhealthy"
	}
	if version := templateVersion(machine.Size, machine.Image); pool.AWS.LaunchConfiguration {
		member.LaunchConfigurationName = configurationName(pool, version)
	} else {
		member.LaunchTemplate = templateOf(pool, strconv.Itoa(version))
	}
	return member
}

// templateVersion gives each pair of size and image a version of its own.
func templateVersion(size fakecloud.Size, image int) int {
	return 1 + int(size) + image*len(instanceTypes)
}

func templateOf(pool *fakecloud.PoolState, version string) *templateReference {
	return &templateReference{ID: fmt.Sprintf("lt-%x", pool.Name), Name: pool.Name, Version: version}
}

func configurationName(pool *fakecloud.PoolState, version int) string {
	return pool.Name + "-" + strconv.Itoa(version)
}

func describeLaunchConfigurations(s *fakecloud.State, form url.Values) fakecloud.Reply {
	type configuration struct {
		LaunchConfigurationName, InstanceType string
		DeviceName                            string `xml:"BlockDeviceMappings>member>DeviceName"`
		VolumeSize                            int    `xml:"BlockDeviceMappings>member>Ebs>VolumeSize"`
	}
	var result struct {
		Configurations []configuration `xml:"LaunchConfigurations>member"`
	}
	for _, pool := range s.Visible() {
		name := configurationName(pool, templateVersion(pool.Size, pool.Image))
		if pool.AWS.LaunchConfiguration && slices.Contains(list(form, "LaunchConfigurationNames.member"), name) {
			result.Configurations = append(result.Configurations, configuration{name, instanceTypes[pool.Size].name, "/dev/xvda", rootDiskGiB})
		}
	}
	return queryResult("DescribeLaunchConfigurations", result)
}

type activity struct {
	ID                                                       string `xml:"ActivityId"`
	AutoScalingGroupName, Description, StatusCode, StartTime string
	EndTime, StatusMessage                                   string `xml:",omitempty"`
}

// describeActivities lists the failed launches, newest first.
func describeActivities(s *fakecloud.State, form url.Values) fakecloud.Reply {
	var since time.Time
	for _, f := range filters(form, "Filters.member", "Values.member") {
		if f.name != "StartTimeLowerBound" {
			continue
		}
		var err error
		if since, err = time.Parse(time.RFC3339, strings.Join(f.values, "")); err != nil {
			return invalid("StartTimeLowerBound must be an ISO 8601 timestamp")
		}
	}
	var result struct {
		Activities []activity `xml:"Activities>member"`
		NextToken  string     `xml:",omitempty"`
	}
	for _, pool := range s.Visible() {
		for i, failure := range slices.Backward(pool.Failures) {
			if pool.Name != cmp.Or(form.Get("AutoScalingGroupName"), pool.Name) || failure.Time.Before(since) {
				continue
			}
			_, message := shortageError(pool, failure.Shortage, failure.Zone)
			result.Activities = append(result.Activities, activity{
				ID:                   fmt.Sprintf("%x-%d", pool.Name, i),
				AutoScalingGroupName: pool.Name,
				Description:          "Launching a new EC2 instance.  Status Reason: " + message,
				StatusCode:           "Failed",
				StatusMessage:        message + " Launching EC2 instance failed.",
				StartTime:            timestamp(failure.Time),
				EndTime:              timestamp(failure.Time),
			})
		}
	}
	result.Activities, result.NextToken = fakecloud.Page(s, result.Activities, form.Get("NextToken"), 100)
	return queryResult("DescribeScalingActivities", result)
}

func shortageError(pool *fakecloud.PoolState, shortage fakecloud.Shortage, zone string) (code, message string) {
	switch {
	case shortage == fakecloud.NoQuota:
		return "InstanceLimitExceeded", "20 instance(s) are already running."
	case pool.Spot:
		return "InsufficientInstanceCapacity", "There is no Spot capacity available that matches your request."
	default:
		return "InsufficientInstanceCapacity", fmt.Sprintf(
			"We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).", instanceTypes[pool.Size].name, zone)
	}
}

func timestamp(t time.Time) string {
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}
