package plan

import (
	"fmt"

	"unmoor.io/unmoor/internal/decide/pins"
	"unmoor.io/unmoor/internal/decide/plan/internal/state"
	"unmoor.io/unmoor/internal/decide/plan/internal/volumes"
	"unmoor.io/unmoor/internal/terminal"
)

// explainUnplaceable explains a pod that is not tried on any node.
func explainUnplaceable(pod *state.Pod) PodPlan {
	notModelled := func(what, advice string) PodPlan {
		return blocked(ReasonNotModelled,
			"The pod "+what+", which Unmoor does not model, so it cannot tell what node would help"+advice+".")
	}
	switch pod.Exclusion {
	case state.Deleting:
		return blocked(ReasonDeleting, "The pod is being deleted, so it needs no node.")
	case state.Gated:
		return blocked(ReasonGated, "The pod has a scheduling gate, and gets no node until the gate's controller removes it.")
	case state.HasResourceClaims:
		return notModelled("has dynamic resource claims", "")
	case state.RequestsDevice:
		return notModelled("requests an extended resource from dynamic resource allocation", "")
	case state.InGroup:
		return notModelled("is scheduled together with a group", "")
	case state.OtherScheduler:
		return notModelled("is placed by scheduler "+pod.SchedulerName,
			"; if that scheduler filters nodes as kube-scheduler does, pass "+terminal.Command("--scheduler-name="+pod.SchedulerName))
	default:
		return explainClaim(pod.Unusable.Claim, pod.Unusable.Problem)
	}
}

func explainClaim(claim *volumes.Claim, problem volumes.Problem) PodPlan {
	key, volume := claim.Key(), claim.Object.Spec.VolumeName
	hopeless := func(reason, what string) PodPlan {
		return blocked(reason, fmt.Sprintf("Claim %s %s, so no node would help.", key.Name, what))
	}
	switch problem {
	case volumes.ClaimMissing:
		return blocked(ReasonClaimMissing, "The pod mounts claim "+key.Name+", which does not exist.")
	case volumes.ClaimDeleting:
		return hopeless(ReasonClaimUnusable, "is being deleted")
	case volumes.ClaimNotOwned:
		return blocked(ReasonClaimUnusable,
			"Claim "+key.Name+" has the name of the pod's ephemeral volume, but does not belong to the pod.")
	case volumes.VolumeMissing:
		return hopeless(ReasonVolumeMissing, "is bound to volume "+volume+", which does not exist")
	case volumes.VolumeBeingReplaced:
		return blocked(ReasonVolumeMissing,
			"The pod waits while a repair replaces the object of volume "+volume+". The disk is not touched.")
	case volumes.VolumeOfAnotherClaim:
		return hopeless(ReasonClaimUnusable, "names volume "+claim.Volume.Name+", which belongs to another claim")
	case volumes.VolumeMismatch:
		return hopeless(ReasonClaimUnusable, "names volume "+volume+", which it can never bind to ("+pins.Mismatch(claim.Volume, claim.Object)+")")
	case volumes.NoClass:
		return hopeless(ReasonClaimUnbound, "has no storage class and is not bound to a volume")
	case volumes.ClassMissing:
		return hopeless(ReasonClassMissing, "asks for storage class "+claim.ClassName+", which does not exist")
	case volumes.ImmediateBindingPending:
		return hopeless(ReasonClaimUnbound, "is not bound yet, and storage class "+claim.ClassName+" binds before a node is chosen")
	default:
		return blocked(ReasonNoFreeVolume,
			"Claim "+key.Name+" matches no free volume, and storage class "+claim.ClassName+" makes none.")
	}
}
