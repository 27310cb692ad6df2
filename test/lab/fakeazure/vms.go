package fakeazure

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"unmoor.io/unmoor/test/lab/fakecloud"
)

type vm struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	InstanceID string   `json:"instanceId,omitempty"`
	Zones      []string `json:"zones,omitempty"`
	SKU        sku      `json:"sku,omitzero"`
	Properties struct {
		VMID               string         `json:"vmId,omitempty"`
		Priority           string         `json:"priority,omitempty"`
		Storage            storageProfile `json:"storageProfile"`
		ProvisioningState  string         `json:"provisioningState"`
		LatestModelApplied *bool          `json:"latestModelApplied,omitempty"`
		TimeCreated        time.Time      `json:"timeCreated"`
		Hardware           struct {
			Size string `json:"vmSize"`
		} `json:"hardwareProfile"`
		InstanceView struct {
			Statuses   []status    `json:"statuses"`
			Extensions []extension `json:"extensions,omitempty"`
		} `json:"instanceView,omitzero"`
	} `json:"properties"`
}

type extension struct {
	Name     string   `json:"name"`
	Statuses []status `json:"statuses"`
}

type status struct {
	Level   string    `json:"level,omitempty"`
	Code    string    `json:"code"`
	Message string    `json:"message,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

func listUniformVMs(s *fakecloud.State, r request) fakecloud.Reply {
	pool := r.pool(s.Visible())
	switch {
	case pool == nil:
		return notFound(r)
	case pool.Azure.Flexible:
		return armError(http.StatusBadRequest, "BadRequest", "The operation is not allowed on a scale set with Flexible orchestration.")
	}
	return listVMs(s, r, pool)
}

func listFlexibleVMs(s *fakecloud.State, r request) fakecloud.Reply {
	if !r.URL.Query().Has("$filter") {
		return armError(http.StatusBadRequest, "BadRequest", "Give a filter on 'virtualMachineScaleSet/id'.")
	}
	pool := r.pool(s.Visible())
	if pool == nil || !pool.Azure.Flexible {
		return listReply(s, r, []vm{})
	}
	return listVMs(s, r, pool)
}

func listVMs(s *fakecloud.State, r request, pool *fakecloud.PoolState) fakecloud.Reply {
	var vms []vm
	for _, machine := range pool.Members() {
		vms = append(vms, vmOf(r, pool, machine))
	}
	reply := listReply(s, r, vms)
	reply.Header.Set("X-Ms-Ratelimit-Remaining-Resource",
		fmt.Sprintf("%sVMScaleSetVMViews3Min;4999,%[1]sHighCostGetVMScaleSet3Min;%d", compute, cmp.Or(s.Behaviour.ListsLeft, 179)))
	return reply
}

func getVM(s *fakecloud.State, r request) fakecloud.Reply {
	for _, pool := range s.Visible() {
		for _, machine := range pool.Members() {
			if strings.EqualFold(resourceID(resourceGroup, vmPath(pool, machine.Handle)), r.URL.Path) {
				return jsonReply(http.StatusOK, vmOf(r, pool, machine))
			}
		}
	}
	return notFound(r)
}

func vmOf(r request, pool *fakecloud.PoolState, machine *fakecloud.Machine) vm {
	v := vm{
		ID:    resourceID(strings.ToUpper(resourceGroup), vmPath(pool, machine.Handle)),
		Name:  machine.Handle,
		Zones: zoneNumbers(machine.Zone),
	}
	properties := &v.Properties
	if !pool.Azure.Flexible {
		v.Name, v.InstanceID = pool.Name+"_"+machine.Handle, machine.Handle
		properties.LatestModelApplied = new(machine.Size == pool.Size && machine.Image == pool.Image && machine.ModelEdits == pool.Azure.ModelEdits)
		v.SKU.Name = vmSizes[machine.Size].name
	} else if pool.Spot && slices.Index(pool.Machines, machine) >= pool.Azure.RegularBase {
		properties.Priority = "Spot"
	}
	properties.VMID, properties.TimeCreated = machine.ID, machine.Launched
	if pool.Trouble.OmitVMIDs {
		properties.VMID = ""
	}
	properties.Storage = storageOf(pool, machine.Image)
	properties.Hardware.Size = vmSizes[machine.Size].name

	provisioning, power, hasView := strings.Cut(stateOf(machine), "/")
	properties.ProvisioningState = provisioning
	if !hasView || r.URL.Query().Get("$expand") != "instanceView" {
		return v
	}
	statuses := []status{{Code: "ProvisioningState/" + strings.ToLower(provisioning), Time: machine.Launched}}
	if machine.Phase == fakecloud.Failed {
		failure := shortageError(pool, machine.Shortage)
		statuses[0].Code += "/" + failure.Code
		statuses[0].Message = failure.Message
	}
	if power != "" {
		statuses = append(statuses, status{Code: "PowerState/" + power})
	}
	if machine.Stop == fakecloud.Hibernated {
		statuses = append(statuses, status{Code: "HibernationState/Hibernated"})
	}
	properties.InstanceView.Statuses = statuses
	if provisioning == "Failed" && power == "running" {
		failed := extension{"AzureMonitorLinuxAgent", []status{{Level: "Error", Code: "ProvisioningState/failed/1", Message: "Enable failed"}}}
		if machine.BootFailed {
			failed.Name = "vmssCSE"
			failed.Statuses[0].Message += ": command terminated with exit status=51\n[stdout]\n"
		}
		properties.InstanceView.Extensions = []extension{failed}
	}
	return v
}

// stateOf is "PROVISIONING/POWER". A state without the slash has no instance view.
func stateOf(machine *fakecloud.Machine) string {
	switch {
	case machine.Reported != "":
		return machine.Reported
	case machine.Stop == fakecloud.Stopping:
		return "Updating/deallocating"
	case machine.Stop == fakecloud.ShutDown:
		return "Succeeded/stopped"
	case machine.Stop != "":
		return "Succeeded/deallocated"
	case machine.Phase == fakecloud.Terminating && machine.Off:
		return "Deleting/deallocated"
	case machine.Phase == fakecloud.Running && machine.BootFailed:
		return "Failed/running"
	}
	return map[fakecloud.Phase]string{
		fakecloud.Starting:    "Creating/starting",
		fakecloud.Running:     "Succeeded/running",
		fakecloud.Failed:      "Failed/",
		fakecloud.Deallocated: "Succeeded/deallocated",
		fakecloud.Terminating: "Deleting/running",
	}[machine.Phase]
}
