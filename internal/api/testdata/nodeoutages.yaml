apiVersion: unmoor.io/v1alpha1
kind: NodeOutageList
items:
  - apiVersion: unmoor.io/v1alpha1
    kind: NodeOutage
    metadata:
      name: ip-10-0-0-7.ec2.internal
      uid: 5d1c2f0a-8b7e-4a31-9c44-0f6e2b9d7a10
    spec:
      node: ip-10-0-0-7.ec2.internal
      nodeUID: 9a3e51c2-47d8-4f0b-8e26-1c7b5d3a9f42
      providerID: aws:///us-east-1a/i-0123456789abcdef0
      labels: {kubernetes.io/hostname: ip-10-0-0-7.ec2.internal, topology.kubernetes.io/zone: us-east-1a}
      machineIsOff: {by: kubernetes-admin, time: "2027-01-01T12:04:00Z"}
    status:
      state: "Off"
      evidence: kubernetes-admin has said that its machine is off.
      began: "2027-01-01T12:00:00.250000Z"
      deleted: "2027-01-01T12:01:10.000000Z"
      lastHeartbeat: "2027-01-01T12:00:00.125000Z"
      probed: "2027-01-01T12:01:11.000000Z"
      silentSince: "2027-01-01T12:00:00.500000Z"
      offSince: "2027-01-01T12:04:00.100000Z"
      machine: Terminated
      deletedByCloud: true
      taints:
        - {key: node.cloudprovider.kubernetes.io/shutdown, seen: "2027-01-01T11:00:00.000000Z", outlived: true}
      stoppedClaims: [shop/uploads]
      witnessed: true
      holds:
        - {object: pvc/shop/data-db-0, reason: MostNodesGone, lifted: "2027-01-01T12:04:00.100000Z"}
      pods:
        - {namespace: shop, name: db-0, owner: StatefulSet/db, claims: [data-db-0]}
      actions:
        - {action: DetachVolume, object: pod/shop/db-0, time: "2027-01-01T12:04:00.300000Z"}
  - apiVersion: unmoor.io/v1alpha1
    kind: NodeOutage
    metadata:
      name: worker-2
    spec:
      node: worker-2
    status:
      state: Gone
      evidence: Its Node was deleted, and its kubelet is silent.
      began: "2027-01-01T09:00:00.000000Z"
      deleted: "2027-01-01T09:01:00.000000Z"
      ended: "2027-01-01T09:02:05.000000Z"
      witnessed: true
      explanation: A newer node has taken its place.
      replacedBy: worker-5
      pods:
        - {namespace: shop, name: db-1, owner: StatefulSet/db, claims: [data-db-1], ranAgain: "2027-01-01T09:02:05.000000Z"}
