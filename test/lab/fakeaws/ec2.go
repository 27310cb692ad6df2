package fakeaws

import (
	"maps"
	"net/http"
	"net/url"
	"slices"

	"unmoor.io/unmoor/test/lab/fakecloud"
)

func ec2Result[T any](operation string, result T) fakecloud.Reply {
	return xmlReply(http.StatusOK, element(operation+"Response", result))
}

// describeLaunchTemplateVersions knows only each template's latest version.
func describeLaunchTemplateVersions(s *fakecloud.State, form url.Values) fakecloud.Reply {
	id, name := form.Get("LaunchTemplateId"), form.Get("LaunchTemplateName")
	if (id == "") == (name == "") {
		return ec2Error(http.StatusBadRequest, "InvalidParameterCombination", "Give the launch template's ID or its name, but not both.")
	}
	type version struct {
		ID           string `xml:"launchTemplateId"`
		Name         string `xml:"launchTemplateName"`
		Number       int    `xml:"versionNumber"`
		InstanceType string `xml:"launchTemplateData>instanceType"`
		Disks        []disk `xml:"launchTemplateData>blockDeviceMappingSet>item"`
	}
	for _, pool := range s.Visible() {
		if template := templateOf(pool, ""); template.ID == id || template.Name == name {
			return ec2Result("DescribeLaunchTemplateVersions", struct {
				Version version `xml:"launchTemplateVersionSet>item"`
			}{version{template.ID, template.Name, templateVersion(pool.Size, pool.Image), instanceTypes[pool.Size].name, disksOf(pool)}})
		}
	}
	return ec2Error(http.StatusBadRequest, "InvalidLaunchTemplateId.NotFound", "The specified launch template does not exist.")
}

type disk struct {
	Device  string `xml:"deviceName"`
	SizeGiB int    `xml:"ebs>volumeSize"`
}

func disksOf(pool *fakecloud.PoolState) []disk {
	if pool.AWS.Bottlerocket {
		return []disk{{"/dev/xvda", 2}, {"/dev/xvdb", rootDiskGiB}}
	}
	return []disk{{"/dev/xvda", rootDiskGiB}}
}

type typeInfo struct {
	Name         string `xml:"instanceType"`
	Hypervisor   string `xml:"hypervisor"`
	Architecture string `xml:"processorInfo>supportedArchitectures>item"`
	Cores        int    `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB    int    `xml:"memoryInfo>sizeInMiB"`
	Interfaces   int    `xml:"networkInfo>maximumNetworkInterfaces"`
	Addresses    int    `xml:"networkInfo>ipv4AddressesPerInterface"`
	Attachments  int32  `xml:"ebsInfo>maximumEbsAttachments"`
	LimitType    string `xml:"ebsInfo>attachmentLimitType"`
	GPUs         []gpu  `xml:"gpuInfo>gpus>item"`
}

type gpu struct {
	Manufacturer string `xml:"manufacturer"`
	Count        int    `xml:"count"`
	LogicalCount int    `xml:"logicalGpuCount"`
}

func describeInstanceTypes(s *fakecloud.State, form url.Values) fakecloud.Reply {
	var result struct {
		Types     []typeInfo `xml:"instanceTypeSet>item"`
		NextToken string     `xml:"nextToken,omitempty"`
	}
	names := list(form, "InstanceType")
	for _, size := range slices.Sorted(maps.Keys(instanceTypes)) {
		kind := instanceTypes[size]
		if len(names) > 0 && !slices.Contains(names, kind.name) {
			continue
		}
		info := typeInfo{
			Name: kind.name, Hypervisor: "nitro", Architecture: "x86_64", Cores: kind.cores, MemoryMiB: kind.cores * 4096,
			Interfaces: kind.interfaces, Addresses: kind.addresses, Attachments: kind.attachLimit + 1, LimitType: "shared",
		}
		if size == fakecloud.Arm {
			info.Architecture = "arm64"
		}
		if size == fakecloud.GPU {
			info.GPUs = []gpu{{"NVIDIA", 1, 1}}
		}
		if size == fakecloud.PartGPU {
			info.GPUs = []gpu{{"NVIDIA", 0, 1}}
		}
		result.Types = append(result.Types, info)
	}
	if len(result.Types) < len(names) {
		return ec2Error(http.StatusBadRequest, "InvalidInstanceType", "Some of the supplied instance types do not exist.")
	}
	result.Types, result.NextToken = fakecloud.Page(s, result.Types, form.Get("NextToken"), 100)
	return ec2Result("DescribeInstanceTypes", result)
}

// describeInstances knows the filter instance-id alone. Like EC2, it goes on listing terminated instances.
func describeInstances(s *fakecloud.State, form url.Values) fakecloud.Reply {
	wanted := filters(form, "Filter", "Value")
	if len(wanted) != 1 || wanted[0].name != "instance-id" || len(wanted[0].values) > 200 {
		return ec2Error(http.StatusBadRequest, "InvalidParameterValue", "Give one instance-id filter of at most 200 values.")
	}
	var result struct {
		Reservations []reservation `xml:"reservationSet>item"`
		NextToken    string        `xml:"nextToken,omitempty"`
	}
	for _, id := range wanted[0].values {
		if _, machine := findInstance(s.Visible(), id); machine != nil {
			result.Reservations = append(result.Reservations, reservationOf(machine))
		}
	}
	result.Reservations, result.NextToken = fakecloud.Page(s, result.Reservations, form.Get("NextToken"), 1000)
	return ec2Result("DescribeInstances", result)
}

type reservation struct {
	ID           string `xml:"instancesSet>item>instanceId"`
	State        string `xml:"instancesSet>item>instanceState>name"`
	CanHibernate bool   `xml:"instancesSet>item>hibernationOptions>configured"`
	Reason       string `xml:"instancesSet>item>stateReason>code,omitempty"`
}

var stopReasons = map[fakecloud.Stop]string{
	fakecloud.Stopping:   "Client.UserInitiatedShutdown",
	fakecloud.Stopped:    "Client.UserInitiatedShutdown",
	fakecloud.ShutDown:   "Client.InstanceInitiatedShutdown",
	fakecloud.Hibernated: "Client.UserInitiatedHibernate",
}

func reservationOf(machine *fakecloud.Machine) reservation {
	state := "running"
	switch {
	case machine.Stop == fakecloud.Stopping:
		state = "stopping"
	case machine.Stop != "":
		state = "stopped"
	case machine.Off:
		state = "terminated"
	case machine.Phase == fakecloud.Terminating:
		state = "shutting-down"
	}
	return reservation{machine.ID, state, machine.Stop == fakecloud.Hibernated, stopReasons[machine.Stop]}
}
