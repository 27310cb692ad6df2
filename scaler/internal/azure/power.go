package azure

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"golang.org/x/sync/errgroup"

	"unmoor.io/unmoor/internal/api"
	"unmoor.io/unmoor/internal/decide/clouds"
	"unmoor.io/unmoor/scaler/internal/cloud"
)

// powerReaders is how many machines are read at once.
const powerReaders = 8

// NewPowerReader takes the same settings as New, but reads any resource group. It calls nothing.
func NewPowerReader() (cloud.PowerReader, error) {
	p, err := connect(cloud.Config{})
	if err != nil {
		return nil, err
	}
	return p.readPower, nil
}

// readPower asks singly about each machine that no list has shown. Only that can prove it gone, since
// a list may skip a machine between two pages.
func (p *provider) readPower(ctx context.Context, providerIDs []string) (map[string]api.Power, error) {
	ids := map[string]*arm.ResourceID{}
	for _, providerID := range providerIDs {
		if resourceID, ok := clouds.AzureVM(providerID); ok {
			if id, err := arm.ParseResourceID(resourceID); err == nil && strings.EqualFold(id.SubscriptionID, p.settings.subscription) {
				ids[providerID] = id
			}
		}
	}
	listed := p.listSharedSets(ctx, ids)

	powers := map[string]api.Power{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(powerReaders)
	for providerID, id := range ids {
		group.Go(func() (err error) {
			power := listed[strings.ToLower(id.String())]
			if power == "" {
				power, err = p.getPower(ctx, id)
			}
			if power != "" {
				mutex.Lock()
				defer mutex.Unlock()
				powers[providerID] = power
			}
			return err
		})
	}
	return powers, group.Wait()
}

// listSharedSets reads each Uniform set that has several of the machines, and answers by lower-case
// resource ID. Other machines cannot be listed with their power without knowing their set.
func (p *provider) listSharedSets(ctx context.Context, ids map[string]*arm.ResourceID) map[string]api.Power {
	powers, members := map[string]api.Power{}, map[string]int{}
	for _, id := range ids {
		if !strings.EqualFold(id.ResourceType.String(), uniformVMType) {
			continue
		}
		set := strings.ToLower(id.Parent.String())
		if members[set]++; members[set] != 2 || p.limits.takeScan() != nil {
			continue
		}
		vms, _ := p.listUniformVMs(ctx, id.ResourceGroupName, id.Parent.Name) // The single reads take over, and report their errors.
		for _, vm := range vms {
			powers[strings.ToLower(vm.resourceID)] = vm.certainPower()
		}
	}
	return powers
}

func (p *provider) getPower(ctx context.Context, id *arm.ResourceID) (api.Power, error) {
	found, err := p.getVM(ctx, id)
	if errors.Is(err, cloud.ErrNotFound) {
		return api.PowerTerminated, nil
	}
	if err != nil {
		return "", fmt.Errorf("read machine %s: %w", id, err)
	}
	return found.certainPower(), nil
}

// certainPower ignores the provisioning state: detaching a disk makes a stopped machine Updating.
func (v vm) certainPower() api.Power {
	switch v.power() {
	case "starting", "running", "stopping", "deallocating":
		return api.PowerRunning
	case "stopped":
		// A system that has suspended itself to disk shows as this.
		return api.PowerStopped
	case "deallocated":
		if v.canHibernate || v.status("hibernationstate/") != "" {
			return api.PowerStopped
		}
		return api.PowerTerminated
	}
	return ""
}
