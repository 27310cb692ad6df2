package azure

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	csiDriver  = "disk.csi.azure.com"
	csiZoneKey = "topology.disk.csi.azure.com/zone"
	// What an image, the kubelet and the disk driver assume where nothing else is said.
	defaultDiskGiB = 30
	defaultPods    = 110
	// overlayPods is the limit with the Azure CNI's overlay mode, which is AKS's default.
	overlayPods      = 250
	defaultDataDisks = 16
)

// otherAccelerators matches the sizes whose "GPUs" are not NVIDIA's: the FPGAs of NP, and the AMD cards of
// NG, NVv4, V710 and the MI series.
var otherAccelerators = regexp.MustCompile(`(?i)^Standard_(NP|NG|NV\d+a[a-z]*_v4$|.*_(V710|MI\d+))`)

// size is what matters of a machine size.
type size struct {
	architecture           string
	cores, memoryMiB, gpus int64
	dataDisks              int32
	// restricted is set if the subscription may not use the size in this location at all.
	restricted  bool
	barredZones []string
}

func (p *provider) sizesIn(ctx context.Context, location string, maxAge time.Duration) (map[string]size, error) {
	return p.sizes.Get(ctx, location, maxAge, func() (map[string]size, error) {
		sizes := map[string]size{}
		pages := p.skus.NewListPager(&armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + location + "'")})
		err := eachPage(ctx, pages, func(page armcompute.ResourceSKUsClientListResponse) {
			for _, sku := range page.Value {
				if value(sku.ResourceType) == "virtualMachines" {
					sizes[strings.ToLower(value(sku.Name))] = sizeOf(sku)
				}
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the machine sizes in %s: %w", location, err)
		}
		return sizes, nil
	})
}

func sizeOf(sku *armcompute.ResourceSKU) size {
	s := size{architecture: "amd64"}
	numbers := map[string]float64{}
	for _, capability := range sku.Capabilities {
		name, text := value(capability.Name), value(capability.Value)
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			numbers[name] = number
		} else if name == "CpuArchitectureType" && strings.EqualFold(text, "Arm64") {
			s.architecture = "arm64"
		}
	}
	// A constrained size has fewer cores available than its name says.
	s.cores = int64(cmp.Or(numbers["vCPUsAvailable"], numbers["vCPUs"]))
	s.memoryMiB = int64(numbers["MemoryGB"] * 1024)
	if !otherAccelerators.MatchString(value(sku.Name)) {
		s.gpus = int64(numbers["GPUs"])
	}
	s.dataDisks = int32(cmp.Or(numbers["MaxDataDiskCount"], defaultDataDisks))
	for _, restriction := range sku.Restrictions {
		s.restricted = s.restricted || value(restriction.Type) == armcompute.ResourceSKURestrictionsTypeLocation
		for _, zone := range value(restriction.RestrictionInfo).Zones {
			s.barredZones = append(s.barredZones, value(zone))
		}
	}
	return s
}

func (s size) availableTo(set *scaleSet) bool {
	return !s.restricted && (len(set.Zones) == 0 || slices.ContainsFunc(set.Zones, func(zone *string) bool {
		return !slices.Contains(s.barredZones, value(zone))
	}))
}

// describe fills in a pool's template, options and revision. An error is the reason to skip the pool.
func describe(pool *cloud.Pool, set *scaleSet, sizes map[string]size, resourceGroup string) error {
	names := sizeNames(set)
	hints, err := hintsOf(set, resourceGroup)
	if err != nil {
		return err
	}
	var templates []api.NodeTemplate
	for _, name := range names {
		size := sizes[strings.ToLower(name)]
		if size.cores == 0 || size.memoryMiB == 0 {
			return fmt.Errorf("the machine size %s is not listed in %s", name, locationOf(set))
		}
		if !size.availableTo(set) {
			continue
		}
		template := hardware(set, name, size, &hints).Template()
		if aksPool(set) != "" {
			addAKSLabels(template.Labels, size, pool.Min)
		}
		templates = append(templates, template)
	}
	if len(templates) == 0 {
		return fmt.Errorf("the subscription may not use the machine size %s where the scale set is", strings.Join(names, " or "))
	}
	// Labels and taints are in the model's custom data, which reads leave out.
	pool.TemplateIncomplete = true

	storage := value(profileOf(set).StorageProfile)
	return cloud.Describe(pool, hints, templates, struct {
		Sizes     []string
		Image     string
		OSDiskGiB int32
		DataDisks int
	}{names, imageName(storage.ImageReference), value(value(storage.OSDisk).DiskSizeGB), len(storage.DataDisks)})
}

// imageName is empty for an image that Azure does not tell.
func imageName(reference *armcompute.ImageReference) string {
	image := value(reference)
	parts := []string{value(image.Publisher), value(image.Offer), value(image.SKU), value(image.Version)}
	name := cmp.Or(value(image.ID), value(image.SharedGalleryImageID), value(image.CommunityGalleryImageID), strings.Join(parts, ":"))
	return strings.ToLower(strings.Trim(name, ":"))
}

func hintsOf(set *scaleSet, resourceGroup string) (cloud.Hints, error) {
	var hints cloud.Hints
	if len(set.Zones) == 0 {
		// Non-zonal disks ask for this key with an empty value.
		hints.SetLabel(csiZoneKey, "")
	}
	if aksPool(set) != "" {
		addAKSHints(&hints, set, resourceGroup)
	}
	tags := make(map[string]string, len(set.Tags))
	for key, tag := range set.Tags {
		tags[key] = value(tag)
	}
	err := hints.ReadTags(tags, splitTag)
	return hints, err
}

// splitTag undoes Cluster Autoscaler's escapes: a tag's name cannot hold a slash.
func splitTag(key string) (kind, name string) {
	const prefix = "k8s.io_cluster-autoscaler_node-template_"
	if len(key) < len(prefix) || !strings.EqualFold(key[:len(prefix)], prefix) {
		return "", ""
	}
	kind, name, _ = strings.Cut(key[len(prefix):], "_")
	kind = strings.ToLower(kind)
	if kind == cloud.ResourceTag {
		return kind, strings.NewReplacer("_", "/", "~2", "/").Replace(name)
	}
	return kind, strings.NewReplacer("_", "/", "~2", "_").Replace(name)
}

// hardware reserves what the kubelet of AKS does.
func hardware(set *scaleSet, name string, size size, hints *cloud.Hints) cloud.Hardware {
	profile := profileOf(set)
	storage := value(profile.StorageProfile)
	disk := value(storage.OSDisk)
	system, systemMiB := "linux", int64(0)
	if value(disk.OSType) == armcompute.OperatingSystemTypesWindows || value(profile.OSProfile).WindowsConfiguration != nil {
		system, systemMiB = "windows", 2048
	}
	pods := hints.Pods(podsOf(set))
	return cloud.Hardware{
		Type:             name,
		Region:           locationOf(set),
		OS:               system,
		Architecture:     size.architecture,
		Cores:            size.cores,
		MemoryMiB:        size.memoryMiB,
		GPUs:             size.gpus,
		ReservedMilliCPU: reservedMilliCPU(size.cores),
		ReservedMiB:      min(50+20*pods, size.memoryMiB/4) + systemMiB,
		// The file system takes some of the disk, and the kubelet evicts at 10% free.
		StorageMiB:  int64(cmp.Or(value(disk.DiskSizeGB), defaultDiskGiB)) * 1024 * 87 / 100,
		Pods:        pods,
		CSIDriver:   csiDriver,
		AttachLimit: size.dataDisks - int32(len(storage.DataDisks)),
	}
}

// podsOf recognises the Azure CNI's node subnet mode, which gives a machine one more address for each pod.
func podsOf(set *scaleSet) int64 {
	const dualStack = 2
	for _, network := range value(profileOf(set).NetworkProfile).NetworkInterfaceConfigurations {
		if addresses := len(value(value(network).Properties).IPConfigurations); addresses > dualStack {
			return int64(addresses - 1)
		}
	}
	if aksPool(set) != "" {
		return overlayPods
	}
	return defaultPods
}

// reservedMilliCPU is 60m of the first core, 40m of the second, 20m of the next two and 10m of the rest.
func reservedMilliCPU(cores int64) int64 {
	within := func(from, to int64) int64 { return max(min(cores, to)-from, 0) }
	return 60*within(0, 1) + 40*within(1, 2) + 20*within(2, 4) + 10*within(4, cores)
}
