package aws

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	csiDriver = "ebs.csi.aws.com"
	// What EKS and the EBS driver assume where nothing else is said.
	defaultDiskGiB   = 20
	nitroAttachments = 27
	xenAttachments   = 39
	// Bottlerocket keeps pods on dataDevice, and other systems on the boot disk.
	bootDevice, dataDevice = "/dev/xvda", "/dev/xvdb"
)

// instanceType is what matters of an EC2 instance type. Its fields are part of a pool's revision.
type instanceType struct {
	Name, Architecture           string
	Cores, MemoryMiB, GPUs, Pods int64
	Attachments                  int32
	// SharesAttachments is set if network interfaces use up the attachments too.
	SharesAttachments bool
}

func instanceTypeOf(info ec2types.InstanceTypeInfo) instanceType {
	t := instanceType{
		Name:      string(info.InstanceType),
		Cores:     int64(aws.ToInt32(ptr.Deref(info.VCpuInfo, ec2types.VCpuInfo{}).DefaultVCpus)),
		MemoryMiB: aws.ToInt64(ptr.Deref(info.MemoryInfo, ec2types.MemoryInfo{}).SizeInMiB),
	}
	t.Architecture = "amd64"
	if info.ProcessorInfo != nil && slices.Contains(info.ProcessorInfo.SupportedArchitectures, ec2types.ArchitectureTypeArm64) {
		t.Architecture = "arm64"
	}
	for _, gpu := range ptr.Deref(info.GpuInfo, ec2types.GpuInfo{}).Gpus {
		if strings.EqualFold(aws.ToString(gpu.Manufacturer), "NVIDIA") {
			// A fraction of a GPU has no count, but is one device.
			t.GPUs += int64(cmp.Or(aws.ToInt32(gpu.Count), aws.ToInt32(gpu.LogicalGpuCount)))
		}
	}

	// The VPC CNI gives pods all addresses but one on each interface of the default network card.
	network := ptr.Deref(info.NetworkInfo, ec2types.NetworkInfo{})
	interfaces := aws.ToInt32(network.MaximumNetworkInterfaces)
	for _, card := range network.NetworkCards {
		if aws.ToInt32(card.NetworkCardIndex) == aws.ToInt32(network.DefaultNetworkCardIndex) {
			interfaces = aws.ToInt32(card.MaximumNetworkInterfaces)
		}
	}
	t.Pods = int64(interfaces*(aws.ToInt32(network.Ipv4AddressesPerInterface)-1) + 2)

	ebs := ptr.Deref(info.EbsInfo, ec2types.EbsInfo{})
	if info.Hypervisor == ec2types.InstanceTypeHypervisorXen {
		t.Attachments = xenAttachments
	} else {
		t.Attachments = cmp.Or(aws.ToInt32(ebs.MaximumEbsAttachments), nitroAttachments)
		t.SharesAttachments = ebs.AttachmentLimitType != ec2types.AttachmentLimitTypeDedicated
	}
	return t
}

// leastType is the least that a group which picks types by their attributes can launch.
func leastType(cores, memoryMiB *int32) instanceType {
	const pods = 17 // A t3.medium's, which few types that can run a kubelet fall below.
	return instanceType{
		Cores:             int64(aws.ToInt32(cores)),
		MemoryMiB:         int64(aws.ToInt32(memoryMiB)),
		Pods:              pods,
		Attachments:       nitroAttachments,
		SharesAttachments: true,
	}
}

// describe fills in a pool's template, options and revision. An error is the reason to skip the pool.
func (r *launchSpec) describe(pool *cloud.Pool, region string, tags map[string]string) error {
	if len(r.choices) == 0 {
		return errors.New("neither the group nor its launch template names an instance type")
	}
	if r.nodegroup != nil && r.nodegroup.Status == ekstypes.NodegroupStatusDeleting {
		return errors.New("EKS is deleting the node group")
	}
	var hints cloud.Hints
	if r.nodegroup != nil {
		if err := r.nodegroup.addHints(&hints); err != nil {
			return err
		}
	}
	if err := hints.ReadTags(tags, splitTag); err != nil {
		return err
	}
	templates := make([]api.NodeTemplate, len(r.choices))
	for i, choice := range r.choices {
		if choice.Cores == 0 || choice.MemoryMiB == 0 {
			return errors.New("the size of the group's instances is unknown: give its instance requirements a minimum of vCPUs and of memory")
		}
		templates[i] = r.hardware(choice, region, &hints).Template()
	}
	pool.TemplateIncomplete = r.nodegroup != nil && r.nodegroup.err != nil

	return cloud.Describe(pool, hints, templates, struct {
		ID, Version string
		Choices     []instanceType
	}{r.id, r.version, r.choices})
}

// hardware reserves what the kubelet of an EKS image does.
func (r *launchSpec) hardware(choice instanceType, region string, hints *cloud.Hints) cloud.Hardware {
	cores, pods, system := cmp.Or(int64(r.cores), choice.Cores), choice.Pods, "linux"
	diskGiB, disks := r.storage()
	if r.nodegroup != nil {
		diskGiB = cmp.Or(diskGiB, aws.ToInt32(r.nodegroup.DiskSize))
		pods = min(pods, 250)
		if cores < 30 {
			pods = min(pods, 110)
		}
	}
	if r.nodegroup.runs("WINDOWS") {
		system = "windows"
	}
	attachments := choice.Attachments - disks
	if choice.SharesAttachments {
		attachments -= max(r.networks-1, 0)
	}
	return cloud.Hardware{
		Type:             choice.Name,
		Region:           region,
		OS:               system,
		Architecture:     choice.Architecture,
		Cores:            cores,
		MemoryMiB:        choice.MemoryMiB,
		GPUs:             choice.GPUs,
		ReservedMilliCPU: reservedMilliCPU(cores),
		// This goes by the pods that the interfaces allow, whatever the kubelet's limit is.
		ReservedMiB: 255 + 11*choice.Pods,
		// The kubelet evicts at 10% free, and reserves 1 GiB.
		StorageMiB:  int64(cmp.Or(diskGiB, defaultDiskGiB))*1024*90/100 - 1024,
		Pods:        hints.Pods(pods),
		CSIDriver:   csiDriver,
		AttachLimit: max(attachments, 1),
	}
}

// storage returns the size of the disk that pods write to, or zero if it is not given, and the number of disks.
func (r *launchSpec) storage() (sizeGiB, disks int32) {
	sizes := map[string]int32{}
	for _, disk := range r.disks {
		// Images call their boot disk by one of two names.
		sizes[strings.Replace(disk.device, "/dev/sda1", bootDevice, 1)] = disk.sizeGiB
	}
	device := bootDevice
	if r.bottlerocket(sizes) {
		device, sizes[bootDevice] = dataDevice, 0
	}
	// The image brings the disks that are not mapped.
	sizeGiB, mapped := sizes[device]
	if !mapped {
		disks++
	}
	return sizeGiB, disks + int32(len(sizes))
}

// bottlerocket takes EKS's word, or else goes by a data disk beside a boot disk that is left as it is or
// too small for any other system.
func (r *launchSpec) bottlerocket(sizes map[string]int32) bool {
	const bootGiB = 4
	if r.nodegroup != nil && r.nodegroup.AmiType != "" && !r.nodegroup.runs("CUSTOM") {
		return r.nodegroup.runs("BOTTLEROCKET")
	}
	return sizes[dataDevice] > 0 && sizes[bootDevice] <= bootGiB
}

// reservedMilliCPU is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMilliCPU(cores int64) int64 {
	within := func(from, to int64) int64 { return max(min(cores, to)-from, 0) }
	return 60*within(0, 1) + 10*within(1, 2) + 5*within(2, 4) + 5*within(4, cores)/2
}

func splitTag(key string) (kind, name string) {
	if rest, ok := strings.CutPrefix(key, "k8s.io/cluster-autoscaler/node-template/"); ok {
		kind, name, _ = strings.Cut(rest, "/")
	}
	return kind, name
}
