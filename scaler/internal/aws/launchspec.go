package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"unmoor.io/unmoor/scaler/internal/cloud"
)

// launchSpec is all that a group makes its instances from.
type launchSpec struct {
	launchSource
	overrides []types.LaunchTemplateOverrides
	// choices are the instance types that AWS picks from.
	choices []instanceType
	// nodegroup is set for an EKS managed node group.
	nodegroup *nodegroup
}

// launchSource is one version of a launch template, or a launch configuration, which has no version.
type launchSource struct {
	id, version  string
	instanceType string
	// least is the smallest instance type allowed, in a template that picks types by their attributes.
	least *instanceType
	// cores is set if the template limits the number of vCPUs.
	cores    int32
	disks    []disk
	networks int32
}

// disk is an EBS volume that an instance is launched with. Its size is zero if the image decides.
type disk struct {
	device  string
	sizeGiB int32
}

func templateOf(group *types.AutoScalingGroup) *types.LaunchTemplateSpecification {
	if policy := group.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		return policy.LaunchTemplate.LaunchTemplateSpecification
	}
	return group.LaunchTemplate
}

func overridesOf(group *types.AutoScalingGroup) []types.LaunchTemplateOverrides {
	if policy := group.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		return policy.LaunchTemplate.Overrides
	}
	return nil
}

func (p *provider) launchSpec(ctx context.Context, group *types.AutoScalingGroup, maxAge time.Duration) (launchSpec, error) {
	r := launchSpec{overrides: overridesOf(group)}
	var err error
	if template := templateOf(group); template != nil {
		r.launchSource, err = p.launchTemplate(ctx, template, maxAge)
	} else {
		r.launchSource, err = p.launchConfiguration(ctx, aws.ToString(group.LaunchConfigurationName), maxAge)
	}
	if err != nil {
		return launchSpec{}, err
	}
	if r.choices, err = p.choices(ctx, r); err != nil {
		return launchSpec{}, err
	}
	r.nodegroup = p.nodegroupOf(ctx, group, maxAge)
	return r, nil
}

func (p *provider) choices(ctx context.Context, r launchSpec) ([]instanceType, error) {
	var names []string
	var choices []instanceType
	for _, override := range r.overrides {
		if override.InstanceType != nil {
			names = append(names, *override.InstanceType)
		} else if needs := override.InstanceRequirements; needs != nil && needs.VCpuCount != nil && needs.MemoryMiB != nil {
			choices = append(choices, leastType(needs.VCpuCount.Min, needs.MemoryMiB.Min))
		}
	}
	switch {
	case len(names)+len(choices) > 0:
	case r.least != nil:
		choices = append(choices, *r.least)
	case r.instanceType != "":
		names = append(names, r.instanceType)
	}
	for _, name := range names {
		choice, err := p.instanceType(ctx, name)
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return choices, nil
}

// outdates reports whether an instance was made from something else.
func (r *launchSpec) outdates(instance types.Instance) bool {
	if instance.InstanceType != nil && !slices.ContainsFunc(r.choices, func(choice instanceType) bool {
		return choice.Name == "" || choice.Name == *instance.InstanceType
	}) {
		return true
	}
	template := instance.LaunchTemplate
	if template == nil {
		return aws.ToString(instance.LaunchConfigurationName) != r.id
	}
	if id := aws.ToString(template.LaunchTemplateId); id != r.id {
		return !slices.ContainsFunc(r.overrides, func(override types.LaunchTemplateOverrides) bool {
			own := override.LaunchTemplateSpecification
			return own != nil && aws.ToString(own.LaunchTemplateId) == id
		})
	}
	version := aws.ToString(template.Version)
	return isNumber(version) && version != r.version
}

func isNumber(version string) bool {
	_, err := strconv.Atoi(version)
	return err == nil
}

func (p *provider) launchTemplate(ctx context.Context, template *types.LaunchTemplateSpecification, maxAge time.Duration) (launchSource, error) {
	version := cmp.Or(aws.ToString(template.Version), "$Default")
	// EC2 takes the ID or the name, but not both.
	query := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: template.LaunchTemplateId, Versions: []string{version}}
	if template.LaunchTemplateId == nil {
		query.LaunchTemplateName = template.LaunchTemplateName
	} else if isNumber(version) {
		maxAge = cloud.Forever
	}
	name := aws.ToString(cmp.Or(template.LaunchTemplateId, template.LaunchTemplateName))
	return p.launchSources.Get(ctx, "template/"+name+"/"+version, maxAge, func() (launchSource, error) {
		reply, err := p.ec2.DescribeLaunchTemplateVersions(ctx, query)
		if err == nil && (len(reply.LaunchTemplateVersions) == 0 || reply.LaunchTemplateVersions[0].LaunchTemplateData == nil) {
			err = cloud.ErrNotFound
		}
		if err != nil {
			return launchSource{}, fmt.Errorf("read version %s of launch template %s: %w", version, name, err)
		}
		return launchSourceOf(reply.LaunchTemplateVersions[0]), nil
	})
}

func launchSourceOf(version ec2types.LaunchTemplateVersion) launchSource {
	data := version.LaunchTemplateData
	b := launchSource{
		id:           aws.ToString(version.LaunchTemplateId),
		version:      strconv.FormatInt(aws.ToInt64(version.VersionNumber), 10),
		instanceType: string(data.InstanceType),
		networks:     int32(len(data.NetworkInterfaces)),
	}
	if needs := data.InstanceRequirements; needs != nil && needs.VCpuCount != nil && needs.MemoryMiB != nil {
		b.least = new(leastType(needs.VCpuCount.Min, needs.MemoryMiB.Min))
	}
	if options := data.CpuOptions; options != nil {
		b.cores = aws.ToInt32(options.CoreCount) * aws.ToInt32(options.ThreadsPerCore)
	}
	for _, mapping := range data.BlockDeviceMappings {
		if mapping.Ebs != nil {
			b.disks = append(b.disks, disk{aws.ToString(mapping.DeviceName), aws.ToInt32(mapping.Ebs.VolumeSize)})
		}
	}
	return b
}

func (p *provider) launchConfiguration(ctx context.Context, name string, maxAge time.Duration) (launchSource, error) {
	return p.launchSources.Get(ctx, "configuration/"+name, maxAge, func() (launchSource, error) {
		reply, err := p.autoscaling.DescribeLaunchConfigurations(ctx, &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: []string{name}})
		if err == nil && len(reply.LaunchConfigurations) == 0 {
			err = cloud.ErrNotFound
		}
		if err != nil {
			return launchSource{}, fmt.Errorf("read launch configuration %s: %w", name, err)
		}
		configuration := reply.LaunchConfigurations[0]
		b := launchSource{id: name, instanceType: aws.ToString(configuration.InstanceType)}
		for _, mapping := range configuration.BlockDeviceMappings {
			if mapping.Ebs != nil {
				b.disks = append(b.disks, disk{aws.ToString(mapping.DeviceName), aws.ToInt32(mapping.Ebs.VolumeSize)})
			}
		}
		return b, nil
	})
}

func (p *provider) instanceType(ctx context.Context, name string) (instanceType, error) {
	return p.instanceTypes.Get(ctx, name, cloud.Forever, func() (instanceType, error) {
		reply, err := p.ec2.DescribeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{InstanceTypes: []ec2types.InstanceType{ec2types.InstanceType(name)}})
		if err == nil && len(reply.InstanceTypes) == 0 {
			err = cloud.ErrNotFound
		}
		if err != nil {
			return instanceType{}, fmt.Errorf("read instance type %s: %w", name, err)
		}
		return instanceTypeOf(reply.InstanceTypes[0]), nil
	})
}
