package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"k8s.io/utils/ptr"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

const (
	uniformVMType  = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines"
	flexibleVMType = "Microsoft.Compute/virtualMachines"
)

// bootExtension matches the name or type of the extension that makes a machine a node.
var bootExtension = regexp.MustCompile(`(?i)vmssCSE|CustomScript|Bootstrap`)

// vm is a member of a Uniform or a Flexible set, which the SDK gives different types.
type vm struct {
	resourceID, vmID string
	zones            []*string
	provisioning     string
	// statuses are missing when Azure has no instance view.
	statuses   []*armcompute.InstanceViewStatus
	extensions []*armcompute.VirtualMachineExtensionInstanceView
	size       string
	storage    armcompute.StorageProfile
	// spot is told only by Flexible sets, which can mix priorities.
	spot         *bool
	canHibernate bool
}

func uniformVM(raw *armcompute.VirtualMachineScaleSetVM) vm {
	properties := value(raw.Properties)
	return vm{
		resourceID:   value(raw.ID),
		vmID:         value(properties.VMID),
		zones:        raw.Zones,
		provisioning: strings.ToLower(value(properties.ProvisioningState)),
		statuses:     value(properties.InstanceView).Statuses,
		extensions:   value(properties.InstanceView).Extensions,
		size:         cmp.Or(string(value(value(properties.HardwareProfile).VMSize)), value(value(raw.SKU).Name)),
		storage:      value(properties.StorageProfile),
		canHibernate: value(value(properties.AdditionalCapabilities).HibernationEnabled),
	}
}

func flexibleVM(raw *armcompute.VirtualMachine) vm {
	properties := value(raw.Properties)
	return vm{
		resourceID:   value(raw.ID),
		vmID:         value(properties.VMID),
		zones:        raw.Zones,
		provisioning: strings.ToLower(value(properties.ProvisioningState)),
		statuses:     value(properties.InstanceView).Statuses,
		size:         string(value(value(properties.HardwareProfile).VMSize)),
		extensions:   value(properties.InstanceView).Extensions,
		storage:      value(properties.StorageProfile),
		canHibernate: value(value(properties.AdditionalCapabilities).HibernationEnabled),
		spot:         new(evictable(value(properties.Priority))),
	}
}

func (p *provider) listVMs(ctx context.Context, set *scaleSet) ([]vm, error) {
	var vms []vm
	if value(value(set.Properties).OrchestrationMode) == armcompute.OrchestrationModeFlexible {
		pages := p.flexibleVMs.NewListPager(p.settings.resourceGroup, &armcompute.VirtualMachinesClientListOptions{
			Filter: new("'virtualMachineScaleSet/id' eq '" + value(set.ID) + "'"),
			Expand: new(armcompute.ExpandTypeForListVMsInstanceView),
		})
		err := eachPage(ctx, pages, func(page armcompute.VirtualMachinesClientListResponse) {
			for _, raw := range page.Value {
				vms = append(vms, flexibleVM(raw))
			}
		})
		if err == nil && slices.ContainsFunc(vms, func(v vm) bool { return v.vmID == "" }) {
			// Such a machine would be taken for a new one, and its known self for gone.
			return nil, errors.New("a machine is listed without its vmId")
		}
		return vms, err
	}
	return p.listUniformVMs(ctx, p.settings.resourceGroup, value(set.Name))
}

func (p *provider) listUniformVMs(ctx context.Context, resourceGroup, set string) ([]vm, error) {
	var vms []vm
	pages := p.uniformVMs.NewListPager(resourceGroup, set, &armcompute.VirtualMachineScaleSetVMsClientListOptions{Expand: new("instanceView")})
	err := eachPage(ctx, pages, func(page armcompute.VirtualMachineScaleSetVMsClientListResponse) {
		for _, raw := range page.Value {
			vms = append(vms, uniformVM(raw))
		}
	})
	return vms, err
}

// parseProviderID accepts any letter case, but only machines in the scaler's own resource group.
func (p *provider) parseProviderID(providerID string) (*arm.ResourceID, error) {
	scheme, rest, _ := strings.Cut(providerID, "://")
	id, err := arm.ParseResourceID(rest)
	if err != nil || !strings.EqualFold(scheme, "azure") ||
		!strings.EqualFold(id.SubscriptionID, p.settings.subscription) || !strings.EqualFold(id.ResourceGroupName, p.settings.resourceGroup) ||
		!strings.EqualFold(id.ResourceType.String(), uniformVMType) && !strings.EqualFold(id.ResourceType.String(), flexibleVMType) {
		return nil, fmt.Errorf("%w: %q is not the provider ID of a machine in resource group %s", cloud.ErrRejected, providerID, p.settings.resourceGroup)
	}
	return id, nil
}

func (p *provider) getVM(ctx context.Context, id *arm.ResourceID) (vm, error) {
	view := new(armcompute.InstanceViewTypesInstanceView)
	if strings.EqualFold(id.ResourceType.String(), flexibleVMType) {
		reply, err := p.flexibleVMs.Get(ctx, id.ResourceGroupName, id.Name, &armcompute.VirtualMachinesClientGetOptions{Expand: view})
		return flexibleVM(&reply.VirtualMachine), translate(err)
	}
	reply, err := p.uniformVMs.Get(ctx, id.ResourceGroupName, id.Parent.Name, id.Name, &armcompute.VirtualMachineScaleSetVMsClientGetOptions{Expand: view})
	return uniformVM(&reply.VirtualMachineScaleSetVM), translate(err)
}

func (v vm) machine(set *scaleSet) cloud.Machine {
	machine := cloud.Machine{ID: v.vmID, ProviderID: providerID(v.resourceID), State: v.state(), Outdated: v.outdated(set), BootError: v.bootError()}
	if len(v.zones) > 0 {
		machine.Zone = zoneLabel(set, v.zones[0])
	}
	if v.power() != "deallocated" || v.provisioning == "creating" || v.provisioning == "updating" {
		return machine
	}
	machine.Dead = !value(value(value(set.Properties).SpotRestorePolicy).Enabled)
	// An evicted machine fills a place in the capacity until it is deleted. A regular one was switched
	// off by someone who may want it back.
	if ptr.Deref(v.spot, isSpot(set)) && machine.State == api.InstanceRunning {
		machine.State = api.InstanceFailed
	}
	return machine
}

func (v vm) state() api.InstanceState {
	switch v.provisioning {
	case "deleting":
		return api.InstanceTerminating
	case "creating":
		return api.InstanceStarting
	case "failed":
		// A running Node is Failed too after a failed extension or update, so it takes the instance
		// view to show that the machine is not running.
		if len(v.statuses) > 0 && slices.Contains([]string{"", "stopped", "deallocated"}, v.power()) {
			return api.InstanceFailed
		}
	}
	return api.InstanceRunning
}

func (v vm) power() string { return v.status("powerstate/") }

// status is the rest of the status code that has the prefix, in lower case.
func (v vm) status(prefix string) string {
	for _, status := range v.statuses {
		if rest, ok := strings.CutPrefix(strings.ToLower(value(value(status).Code)), prefix); ok {
			return rest
		}
	}
	return ""
}

// outdated ignores latestModelApplied, which every change of the model clears: the cloud controller
// makes one for each LoadBalancer Service. What Azure does not tell counts as unchanged.
func (v vm) outdated(set *scaleSet) bool {
	offered := v.size == "" || slices.ContainsFunc(sizeNames(set), func(name string) bool { return strings.EqualFold(name, v.size) })
	model, disk := value(profileOf(set).StorageProfile), value(v.storage.OSDisk)
	return !offered ||
		differ(imageName(model.ImageReference), imageName(v.storage.ImageReference)) ||
		differ(value(value(model.OSDisk).DiskSizeGB), value(disk.DiskSizeGB))
}

// differ reports whether both values are known, and not the same.
func differ[T comparable](a, b T) bool {
	var unknown T
	return a != unknown && b != unknown && a != b
}

// bootError goes only by the extension that starts the kubelet. Others fail on machines that join all the same.
func (v vm) bootError() string {
	for _, extension := range v.extensions {
		name, kind := value(value(extension).Name), value(value(extension).Type)
		if !bootExtension.MatchString(name + " " + kind) {
			continue
		}
		for _, status := range extension.Statuses {
			if value(value(status).Level) == armcompute.StatusLevelTypesError {
				// The message goes on with the script's whole output.
				summary, _, _ := strings.Cut(value(status.Message), "\n")
				return fmt.Sprintf("extension %s failed: %.200s", name, summary)
			}
		}
	}
	return ""
}

// failure tells why a Failed machine did not start.
func (v vm) failure() cloud.Failure {
	cause, when := armError{Code: "ProvisioningFailed", Message: "a machine did not start"}, time.Now()
	for _, status := range v.statuses {
		if code, ok := strings.CutPrefix(value(value(status).Code), "ProvisioningState/failed/"); ok {
			cause = armError{Code: code, Message: value(status.Message)}
			when = ptr.Deref(status.Time, when)
		}
	}
	return cloud.Failure{ID: v.vmID, Time: when, Err: cause.launchError()}
}

// providerID spells a resource ID as Nodes do, with the resource group in lower case.
func providerID(resourceID string) string {
	const groupSegment = 4 // /subscriptions/S/resourceGroups/G
	segments := strings.Split(resourceID, "/")
	if len(segments) > groupSegment {
		segments[groupSegment] = strings.ToLower(segments[groupSegment])
	}
	return "azure://" + strings.Join(segments, "/")
}
