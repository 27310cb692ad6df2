# worker-2 was lost twice. worker-3 is well, and its record only remembers a taint.
apiVersion: v1
kind: List
items:
  - apiVersion: unmoor.io/v1alpha1
    kind: NodeOutage
    metadata: {name: worker-2}
    spec: {node: worker-2, labels: {kubernetes.io/hostname: host-2}}
    status:
      state: Gone
      evidence: Its Node was deleted.
      began: "2027-01-02T03:00:00.000000Z"
      deleted: "2027-01-02T03:00:00.000000Z"
      changes: [{time: "2027-01-02T03:00:00.000000Z", state: Gone, evidence: Its Node was deleted.}]
      waits:
        - {reason: LocalDataLost, claims: [shop/data-db-0], message: "Its data is \e[2Jlost.", began: "2027-01-02T03:00:01.000000Z"}
      pods:
        - {namespace: shop, name: db-0, owner: StatefulSet/db, claims: [data-db-0], stopped: "2027-01-02T03:00:00.000000Z"}
        - {namespace: shop, name: kafka-1, claims: [data-kafka-1], stopped: "2027-01-02T03:00:00.000000Z", ranAgain: "2027-01-02T03:06:00.000000Z"}
      actions:
        - {action: ReleaseClaim, object: volumerepair/pv-kafka-1, claim: shop/data-kafka-1, volume: pv-kafka, requested: true, time: "2027-01-02T03:05:00.000000Z"}
        - {action: RecreateClaim, object: volumerepair/pv-cache-1, claim: shop/cache, volume: pv-cache, time: "2027-01-02T03:05:01.000000Z"}
      earlier:
        - began: "2027-01-01T23:59:00.000000Z"
          lastHeartbeat: "2027-01-01T23:59:00.000000Z"
          ended: "2027-01-02T00:10:00.000000Z"
          changes:
            - {time: "2027-01-01T23:59:50.000000Z", state: Unreachable, evidence: Its kubelet is silent.}
            - {time: "2027-01-02T00:01:00.000000Z", state: "Off", evidence: ada has said that its machine is off.}
            - {time: "2027-01-02T00:10:00.000000Z", state: Alive, evidence: Its kubelet is heard.}
          waits:
            - {action: DetachVolume, reason: Paused, claims: [shop/files], message: It waits while Unmoor is paused.,
               began: "2027-01-02T00:01:00.000000Z", ended: "2027-01-02T00:02:00.000000Z"}
          actions: [{action: DetachVolume, object: volumeattachment/csi-1, claim: shop/files, time: "2027-01-02T00:02:00.000000Z"}]
          pods: [{namespace: shop, name: report, claims: [files]}]
  - apiVersion: unmoor.io/v1alpha1
    kind: NodeOutage
    metadata: {name: worker-3}
    spec: {node: worker-3}
    status: {state: Alive, began: "2027-01-01T20:00:00.000000Z", ended: "2027-01-01T20:00:00.000000Z"}
  - apiVersion: unmoor.io/v1alpha1
    kind: VolumeRepair
    metadata: {name: pv-cache-1}
    spec: {action: RecreateClaim, claim: {namespace: shop, name: cache, uid: c}, volume: {metadata: {name: pv-cache}}}
    status: {state: Cancelled, message: The VolumeRepair was deleted., finished: "2027-01-02T03:05:02Z"}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pv-kafka}
    status: {phase: Released}
