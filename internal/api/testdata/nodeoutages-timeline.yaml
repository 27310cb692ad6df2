apiVersion: unmoor.io/v1alpha1
kind: NodeOutageList
items:
  - apiVersion: unmoor.io/v1alpha1
    kind: NodeOutage
    metadata:
      name: worker-2
    spec:
      node: worker-2
      addresses: [10.0.0.7, worker-2]
    status:
      state: Gone
      evidence: Its Node was deleted.
      began: "2027-01-02T03:00:00.000000Z"
      deleted: "2027-01-02T03:00:00.000000Z"
      podsDown: 0 of 1
      downtime: 6m0s
      changes:
        - {time: "2027-01-02T03:00:00.000000Z", state: Gone, evidence: Its Node was deleted.}
      waits:
        - action: ReleaseClaim
          reason: GraceNotOver
          claims: [shop/data-db-0]
          message: This happens once the node has been gone for 5m0s (--release-grace).
          began: "2027-01-02T03:00:01.000000Z"
          ended: "2027-01-02T03:05:00.000000Z"
      pods:
        - namespace: shop
          name: db-0
          owner: StatefulSet/db
          claims: [data-db-0]
          inlineVolumes: [backups]
          stopped: "2027-01-02T03:00:00.000000Z"
          ranAgain: "2027-01-02T03:06:00.000000Z"
      actions:
        - {action: ReleaseClaim, object: volumerepair/pv-db-1, time: "2027-01-02T03:05:00.000000Z", claim: shop/data-db-0, volume: pv-db, requested: true}
      earlier:
        - began: "2027-01-01T23:59:00.000000Z"
          lastHeartbeat: "2027-01-01T23:59:00.000000Z"
          deleted: "2027-01-02T00:00:30.000000Z"
          ended: "2027-01-02T00:10:00.000000Z"
          changes:
            - {time: "2027-01-01T23:59:50.000000Z", state: Unreachable, evidence: Its kubelet is silent.}
          waits:
            - {reason: Paused, began: "2027-01-02T00:01:00.000000Z"}
          pods:
            - {namespace: shop, name: report, claims: [files]}
          actions:
            - {action: DetachVolume, object: volumeattachment/csi-1, time: "2027-01-02T00:02:00.000000Z"}
