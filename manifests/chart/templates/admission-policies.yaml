{{- /* RBAC cannot limit what a write says. These policies hold Unmoor's account to the writes that it makes. */}}
{{- if .Values.admissionPolicies.enabled }}
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-deletes") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, persistentvolumes, persistentvolumeclaims], operations: [DELETE]}
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [volumeattachments], operations: [DELETE]}
  variables:
    - name: old
      expression: dyn(oldObject)
    - name: isPlaceholder
      expression: request.namespace == '{{ .Release.Namespace }}' && 'unmoor.io/placeholder' in variables.old.metadata.?labels.orValue({})
    - name: mountsClaim
      expression: variables.old.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
    - name: runsAttacher
      expression: >-
        variables.old.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind in ['ReplicaSet', 'StatefulSet'])
        && variables.old.spec.containers.exists(container, container.image.matches('(csi|external)-attacher'))
  validations:
    - expression: >-
        request.kind.kind != 'Pod' || variables.isPlaceholder
        || has(variables.old.spec.nodeName) && (variables.mountsClaim || variables.runsAttacher)
      message: Unmoor's account may delete only placeholders, and pods on a node that mount a claim or run a CSI attacher
      reason: Forbidden
    - expression: >-
        request.kind.kind != 'PersistentVolume' || variables.old.spec.persistentVolumeReclaimPolicy == 'Retain'
        && 'unmoor.io/retained-by' in variables.old.metadata.?annotations.orValue({})
      message: Unmoor's account may delete only a volume that a repair has set to Retain
      reason: Forbidden
    - expression: request.kind.kind != 'PersistentVolumeClaim' || has(variables.old.spec.volumeName)
      message: Unmoor's account may delete only a claim that names a volume
      reason: Forbidden
    - expression: request.kind.kind != 'VolumeAttachment' || has(variables.old.spec.source.persistentVolumeName)
      message: Unmoor's account may delete only the attachment of a PersistentVolume
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-evictions") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  validations:
    # An eviction does not show its pod.
    - expression: dyn(object).?deleteOptions.?preconditions.?uid.hasValue() && !has(dyn(object).deleteOptions.gracePeriodSeconds)
      message: Unmoor's account may evict a pod only by its UID, and with its own grace period
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-node-changes") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  {{ include "unmoor.changes" . }}
    - name: addedTaints
      expression: object.spec.?taints.orValue([]).filter(taint, !(taint in oldObject.spec.?taints.orValue([])))
    - name: liftedTaints
      expression: oldObject.spec.?taints.orValue([]).filter(taint, !(taint in object.spec.?taints.orValue([])))
    - name: ready
      expression: oldObject.status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True')
  validations:
    - expression: >-
        size(variables.changedLabels) + size(variables.changedAnnotations) + size(variables.changedFinalizers) + size(variables.changedOwners) == 0
        && variables.changedSpec.all(field, field == 'taints')
        && (variables.addedTaints + variables.liftedTaints).all(taint, taint.?value.orValue('') == 'unmoor')
      message: Unmoor's account may change nothing of a Node but the taints with the value unmoor
      reason: Forbidden
    - expression: >-
        variables.addedTaints.all(taint, taint.key == 'node.kubernetes.io/out-of-service' && !variables.ready
        {{- if (include "unmoor.features" . | fromYaml).standalone }}
        || taint.key == 'ToBeDeletedByClusterAutoscaler' && taint.effect == 'NoSchedule'
        {{- end }})
      message: Unmoor's account may add only the out-of-service taint to a Node that is not Ready, and a standalone scaler's own
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-new-leases") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE]}
  validations:
    - expression: >-
        request.namespace != 'kube-node-lease' ? object.metadata.name == 'unmoor' :
        !has(object.spec.renewTime) && !has(object.metadata.finalizers)
        && object.metadata.?ownerReferences.orValue([]).map(owner, owner.kind + '/' + owner.name) == ['NodeOutage/' + object.metadata.name]
      message: Unmoor's account may create only its own Lease, and a kubelet's that has no renewTime and belongs to that node's NodeOutage
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-lease-changes") }}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-node-lease}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [UPDATE]}
  {{ include "unmoor.changes" . }}
  validations:
    # A renewal would pass a dead node off as alive.
    - expression: >-
        size(variables.changedLabels) + size(variables.changedAnnotations) + size(variables.changedFinalizers) + size(variables.changedSpec) == 0
        && oldObject.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'NodeOutage')
        && size(object.metadata.?ownerReferences.orValue([])) == 1
        && object.metadata.ownerReferences.all(owner, owner.kind in ['Node', 'NodeOutage'] && owner.name == object.metadata.name)
      message: Unmoor's account may only give a kubelet's Lease that no Node owns to its Node or its NodeOutage
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-new-claims") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
  validations:
    # The webhook's probe is a dry run that names a node.
    - expression: >-
        !has(object.spec.volumeName) && !has(object.spec.dataSource) && !has(object.spec.dataSourceRef)
        && (!('volume.kubernetes.io/selected-node' in variables.annotations) || request.dryRun && 'unmoor.io/probe' in variables.annotations)
      message: Unmoor's account may create only an empty claim, which names no volume, data source or node
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-claim-changes") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [UPDATE]}
  {{ include "unmoor.changes" . }}
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.changedAnnotations.all(key,
        key.startsWith('unmoor.io/') && !(key in ['unmoor.io/on-node-loss', 'unmoor.io/failover-after'])
        || key == 'volume.kubernetes.io/selected-node' && !(key in variables.annotations))
        && variables.changedFinalizers.all(name, name == 'unmoor.io/repair')
        && size(variables.changedLabels) + size(variables.changedOwners) == 0
      message: Unmoor's account may change only its own annotations and finalizer on a claim, and remove selected-node
      reason: Forbidden
    - expression: variables.changedSpec.all(field, field == 'volumeName' && 'unmoor.io/put-back-by' in variables.annotations)
      message: Unmoor's account may change a claim's spec only to put its kept volume back
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-no-host-volumes") }}
  matchConstraints:
    resourceRules:
      # An update cannot change a PV's source, and ReleaseClaim has to set Retain on local PVs.
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}
  validations:
    # No claim can have this UID, so no pod can mount the volume.
    - expression: "!has(object.spec.hostPath) && !has(object.spec.local) || object.spec.?claimRef.?uid.orValue('') == 'unmoor.io/no-claim'"
      message: Unmoor's account may not create hostPath or local volumes that a claim could bind to
      reason: Forbidden
    - expression: >-
        object.spec.persistentVolumeReclaimPolicy == 'Retain' && has(object.spec.claimRef)
        && 'unmoor.io/retained-by' in object.metadata.?annotations.orValue({})
      message: Unmoor's account may create only a repair's volume, which is Retain and names its claim
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-volume-changes") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [UPDATE]}
  {{ include "unmoor.changes" . }}
    - name: retain
      expression: object.spec.persistentVolumeReclaimPolicy == 'Retain'
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    # A decision to give data up is a person's. Unmoor only takes it off a volume that it has put back.
    - expression: >-
        variables.changedAnnotations.all(key,
        key.startsWith('unmoor.io/') && !(key in ['unmoor.io/on-node-loss', 'unmoor.io/failover-after'])
        || key == 'unmoor.io/on-node-loss' && !(key in object.metadata.?annotations.orValue({})) && variables.oldAnnotations[key] != 'ignore')
        && variables.changedLabels.all(key, key.startsWith('unmoor.io/'))
        && variables.changedOwners.all(owner, owner.kind == 'Node' && !(owner in object.metadata.?ownerReferences.orValue([])))
      message: Unmoor's account may change only its own labels and annotations on a volume, and remove a Node from its owners
      reason: Forbidden
    - expression: >-
        variables.changedFinalizers.all(name, name in object.metadata.?finalizers.orValue([])
        ? name in ['external-provisioner.volume.kubernetes.io/finalizer', 'kubernetes.io/pv-controller']
        : variables.retain && has(object.metadata.deletionTimestamp))
      message: Unmoor's account may only give a volume its provisioner's finalizer back, or remove finalizers from a deleted one that is Retain
      reason: Forbidden
    - expression: >-
        variables.changedSpec.all(field, field == 'nodeAffinity'
        || field == 'persistentVolumeReclaimPolicy' && (variables.retain || 'unmoor.io/retained-by' in variables.oldAnnotations)
        || field == 'claimRef' && variables.retain && object.spec.?claimRef.?uid.hasValue()
        && dyn(object).spec.claimRef.?namespace == dyn(oldObject).spec.?claimRef.?namespace && object.spec.claimRef.?name == oldObject.spec.?claimRef.?name)
      message: Unmoor's account may only change a volume's affinity, set Retain and undo that, and offer it to a new claim of the same name
      reason: Forbidden
    # Another claimRef would let a pod mount the path, and another reclaim policy would have it wiped.
    - expression: oldObject.spec.?claimRef.?uid.orValue('') != 'unmoor.io/no-claim' || size(variables.changedSpec) == 0
      message: Unmoor's account may not change the spec of a hostPath or local volume that it has made again
      reason: Forbidden
{{ include "unmoor.policyOnUnmoor" (list . "unmoor-ca-bundle-only") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  validations:
    # Whoever can widen a mutating webhook's rules can rewrite any object in the cluster.
    - expression: >-
        object.?webhooks.orValue([]).all(now, oldObject.webhooks.exists(was, now.name == was.name
        {{- range list "?rules" "?matchConditions" "?namespaceSelector" "?objectSelector" "?failurePolicy" "?timeoutSeconds" "clientConfig.?url" "clientConfig.?service" }}
        && now.{{ . }} == was.{{ . }}
        {{- end }}))
      message: Unmoor's account may not change what its webhook sees or where it is sent
      reason: Forbidden
{{ include "unmoor.policyOnOthers" (list . "unmoor-repair-writers") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [unmoor.io], apiVersions: ["*"], resources: [volumerepairs], operations: [CREATE, UPDATE, DELETE]}
  validations:
    # Administrators and their backup tools pass, and gain nothing that they did not have.
    - expression: authorizer.group('').resource('persistentvolumes').check('create').allowed()
      message: Unmoor creates PersistentVolumes from VolumeRepairs, so only those who may create PersistentVolumes may write them
      reason: Forbidden
{{ include "unmoor.policyOnOthers" (list . "unmoor-outage-writers") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [unmoor.io], apiVersions: ["*"], resources: [nodeoutages], operations: [CREATE, UPDATE, DELETE]}
  validations:
    - expression: >-
        authorizer.group('').resource('nodes').check('delete').allowed()
        || authorizer.group('').resource('persistentvolumes').check('create').allowed()
      message: A NodeOutage can free a node's pods and disks, so only those who may delete Nodes or create PersistentVolumes may write one
      reason: Forbidden
{{- end }}
