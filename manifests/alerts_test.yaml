# For `promtool test rules`. Each alert is quiet at one time and fires at a later one.
rule_files: [chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: UnmoorDown
    interval: 1m
    input_series:
      - {series: 'unmoor_build_info{pod="a"}', values: 1x10 stale}
      - {series: 'unmoor_build_info{pod="b"}', values: 1x30 stale}
    alert_rule_test:
      - {alertname: UnmoorDown, eval_time: 30m, exp_alerts: []}
      - alertname: UnmoorDown
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Unmoor is not running, or Prometheus cannot scrape it."
              description: "While it is down, pods on a lost node stay stuck. Check its pods: `kubectl get pods -A -l app.kubernetes.io/name=unmoor`."
              runbook: docs/troubleshooting.md#unmoor-is-not-running
  - name: UnmoorNoLeader
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="unmoor",pod="a"}', values: 1x20 0x20}
      - {series: 'leader_election_master_status{name="unmoor",pod="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: UnmoorNoLeader, eval_time: 23m, exp_alerts: []}
      - alertname: UnmoorNoLeader
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, name: unmoor}
            exp_annotations:
              summary: "No Unmoor replica is the leader, so pods on a lost node stay stuck."
              description: "Its log says why no replica can take the Lease: `kubectl -n unmoor-system logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`."
              runbook: docs/troubleshooting.md#no-replica-leads
  - name: UnmoorViewStale
    interval: 1m
    input_series:
      - {series: 'unmoor_view_fresh{pod="a"}', values: 1x40}
      - {series: 'unmoor_view_fresh{pod="b"}', values: 0x2 1x17 0x20}
    alert_rule_test:
      - {alertname: UnmoorViewStale, eval_time: 23m, exp_alerts: []}
      - alertname: UnmoorViewStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "An Unmoor replica cannot keep up with the API server."
              description: "It does nothing until its lists and watches work again. Its log names the resource: `kubectl -n unmoor-system logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`."
              runbook: docs/troubleshooting.md#the-view-is-stale
  - name: UnmoorRepairStuck
    interval: 1m
    input_series:
      - {series: 'unmoor_stuck_repairs{reason="VolumeAttached",pod="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: UnmoorRepairStuck, eval_time: 23m, exp_alerts: []}
      - alertname: UnmoorRepairStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, reason: VolumeAttached}
            exp_annotations:
              summary: "A volume's repair is past its deadline (VolumeAttached), and its pod stays down."
              description: "`kubectl get volumerepairs -o wide` names the claim and what it waits for. Do not delete the VolumeRepair, which may hold the only copy of the PersistentVolume."
              runbook: docs/troubleshooting.md#a-repair-does-not-finish
  - name: UnmoorRepairOpenTooLong
    interval: 1m
    input_series:
      - {series: 'unmoor_oldest_open_repair_seconds{pod="a"}', values: 0+60x45}
    alert_rule_test:
      - {alertname: UnmoorRepairOpenTooLong, eval_time: 30m, exp_alerts: []}
      - alertname: UnmoorRepairOpenTooLong
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A volume's repair has not finished in 30 minutes."
              description: "`kubectl get volumerepairs -o wide` names the claim and what it waits for."
              runbook: docs/troubleshooting.md#a-repair-does-not-finish
  - name: UnmoorRepairsFailing
    interval: 1m
    input_series:
      - {series: 'unmoor_repairs_total{action="RewriteAffinity",source="controller",result="error",pod="a"}', values: 0x4 1x24 2+1x30}
    alert_rule_test:
      - {alertname: UnmoorRepairsFailing, eval_time: 22m, exp_alerts: []}
      - alertname: UnmoorRepairsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, action: RewriteAffinity, source: controller, result: error}
            exp_annotations:
              summary: "Unmoor's RewriteAffinity keeps failing."
              description: "An admission policy or a missing right may refuse its writes. The errors name the claims: `kubectl get events -A --field-selector reason=RepairFailed`, `kubectl get volumerepairs -o wide`."
              runbook: docs/troubleshooting.md#repairs-fail
  - name: UnmoorVolumesStranded
    interval: 1m
    input_series:
      - {series: 'unmoor_stranded_volumes{reason="LocalDataLost",pod="a"}', values: 0x10 2x30}
      - {series: 'unmoor_stranded_volumes{reason="UnknownDriver",pod="a"}', values: 0x40}
      - {series: 'unmoor_stuck_workloads{workload_namespace="shop",workload="statefulset/db",reason="LocalDataLost",command="unmoor explain db-0 -n shop",pod="a"}', values: 1x40}
      - {series: 'unmoor_stuck_workloads{workload_namespace="shop",workload="statefulset/other",reason="NodeDown",command="unmoor explain other-0 -n shop",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorVolumesStranded, eval_time: 20m, exp_alerts: []}
      - alertname: UnmoorVolumesStranded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, reason: LocalDataLost}
            exp_annotations:
              summary: "Volumes can only be used on a lost node, and Unmoor will not move them by itself (LocalDataLost)."
              description: "`unmoor explain` names them and says what to run. For statefulset/db in namespace shop: `unmoor explain db-0 -n shop`."
              runbook: docs/troubleshooting.md#a-volume-is-reported-and-not-repaired
  - name: UnmoorWebhookUnreachable
    interval: 1m
    input_series:
      - {series: 'unmoor_webhook_probe_success{pod="a"}', values: 0x40}
      - {series: 'unmoor_webhook_probe_success{pod="b"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: UnmoorWebhookUnreachable, eval_time: 25m, exp_alerts: []}
      - alertname: UnmoorWebhookUnreachable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The API server cannot reach Unmoor's webhook."
              description: "This is not urgent: the controller makes the same repairs a little later. Check firewalls and network policies, and the error in `kubectl -n unmoor-system logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`."
              runbook: docs/troubleshooting.md#the-webhook-is-not-called
  - name: UnmoorCertificateExpiring
    interval: 1m
    input_series:
      - {series: 'unmoor_certificate_expiry_timestamp_seconds{pod="a"}', values: 606000x45}
      - {series: 'unmoor_certificate_expiry_timestamp_seconds{pod="b"}', values: 7776000x45}
    alert_rule_test:
      - {alertname: UnmoorCertificateExpiring, eval_time: 20m, exp_alerts: []}
      - alertname: UnmoorCertificateExpiring
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The certificate of Unmoor's webhook expires within a week."
              description: "It should have been renewed by now. Check whatever issues it, and `kubectl -n unmoor-system logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`."
              runbook: docs/troubleshooting.md#the-certificate-is-not-renewed
  - name: UnmoorPoolBackedOff
    interval: 1m
    input_series:
      - {series: 'unmoor_pool_backoff{pool="spot",reason="NoCapacity",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorPoolBackedOff, eval_time: 15m, exp_alerts: []}
      - alertname: UnmoorPoolBackedOff
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, pool: spot, reason: NoCapacity}
            exp_annotations:
              summary: "Node pool spot cannot get machines (NoCapacity)."
              description: "Pods that need this pool stay Pending. `kubectl get scalingpools -o yaml` has the cloud's message and the time of the next try."
              runbook: docs/troubleshooting.md#a-pool-is-backed-off
  - name: UnmoorPodsBlocked
    interval: 1m
    input_series:
      - {series: 'unmoor_pending_pods{verdict="Blocked",pod="a"}', values: 0x10 3x40}
      - {series: 'unmoor_pending_pods{verdict="ScaleUp",pod="a"}', values: 5x50}
    alert_rule_test:
      - {alertname: UnmoorPodsBlocked, eval_time: 35m, exp_alerts: []}
      - alertname: UnmoorPodsBlocked
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: info, verdict: Blocked}
            exp_annotations:
              summary: "Pods are Pending, and no pool's new node would fit them."
              description: "`unmoor explain` names them, and says why for each pool."
              runbook: docs/troubleshooting.md#a-pod-stays-pending
  - name: UnmoorCloudCallsFailing
    interval: 1m
    input_series:
      - {series: 'unmoor_cloud_calls_total{operation="list",result="success",pod="a"}', values: 0+10x30 300x30}
      - {series: 'unmoor_cloud_calls_total{operation="list",result="error",pod="a"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: UnmoorCloudCallsFailing, eval_time: 30m, exp_alerts: []}
      - alertname: UnmoorCloudCallsFailing
        eval_time: 58m
        exp_alerts:
          - exp_labels: {severity: warning, operation: list}
            exp_annotations:
              summary: "Most of Unmoor's list calls to the cloud fail."
              description: "Node pools may not grow or shrink. Its log has the cloud's error: `kubectl -n unmoor-system logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`."
              runbook: docs/troubleshooting.md#cloud-calls-fail
  - name: UnmoorPodsStuck
    interval: 1m
    input_series:
      - {series: 'unmoor_stuck_pods{reason="NoNodeInZone",pod="a"}', values: 0x20 1x20}
      - {series: 'unmoor_stuck_pods{reason="NodeDown",pod="a"}', values: 0x20 1x10 0x9}
      - {series: 'unmoor_stuck_workloads{workload_namespace="shop",workload="statefulset/db",reason="NodeDown",command="unmoor explain db-0 -n shop",pod="a"}', values: _x21 1x9 stale}
    alert_rule_test:
      - {alertname: UnmoorPodsStuck, eval_time: 25m, exp_alerts: []}
      - alertname: UnmoorPodsStuck
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, reason: NoNodeInZone}
            exp_annotations:
              summary: "Pods with a volume are stuck (NoNodeInZone)."
              description: "For the cause and the command that frees it, run `unmoor explain`, which changes nothing."
              runbook: docs/troubleshooting.md#a-pod-with-a-volume-is-stuck
          - exp_labels: {severity: warning, reason: NodeDown, workload_namespace: shop, workload: statefulset/db, command: unmoor explain db-0 -n shop}
            exp_annotations:
              summary: "statefulset/db in namespace shop has a stuck pod (NodeDown)."
              description: "For the cause and the command that frees it, run `unmoor explain db-0 -n shop`, which changes nothing."
              runbook: docs/troubleshooting.md#a-pod-with-a-volume-is-stuck
  # The series have no earlier sample, as at the very first time or after a change of leader.
  - name: UnmoorDataGivenUp
    interval: 1m
    input_series:
      - series: 'unmoor_data_given_up{claim_namespace="shop",claim="data-db-0",volume="pv-1",lost_node="n1",action="ReleaseClaim",command="unmoor restore pv-1",pod="a"}'
        values: _x10 1x60 stale
      - series: 'unmoor_data_given_up{claim_namespace="shop",claim="pg-2",volume="pv-2",lost_node="n1",action="ReleaseClaim",pod="a"}'
        values: _x10 1x60 stale
    alert_rule_test:
      - {alertname: UnmoorDataGivenUp, eval_time: 9m, exp_alerts: []}
      - {alertname: UnmoorDataGivenUp, eval_time: 72m, exp_alerts: []}
      - alertname: UnmoorDataGivenUp
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, claim_namespace: shop, claim: data-db-0, volume: pv-1, lost_node: n1, action: ReleaseClaim, command: unmoor restore pv-1}
            exp_annotations:
              summary: "Claim data-db-0 in namespace shop was given a new, empty volume."
              description: "Its data was on node n1. The old volume is kept as pv-1. Once that node and its disk are back, `unmoor restore pv-1` restores it."
              runbook: docs/troubleshooting.md#data-was-given-up
          - exp_labels: {severity: warning, claim_namespace: shop, claim: pg-2, volume: pv-2, lost_node: n1, action: ReleaseClaim}
            exp_annotations:
              summary: "Claim pg-2 in namespace shop was given a new, empty volume."
              description: "Its data was on node n1. The old volume is kept as pv-2. Once that node and its disk are back, bind it to a claim of another name to read it."
              runbook: docs/troubleshooting.md#data-was-given-up
  - name: UnmoorMostNodesGone
    interval: 1m
    input_series:
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="MostNodesGone",pod="a"}', values: 0x20 1x20}
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="Paused",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorMostNodesGone, eval_time: 22m, exp_alerts: []}
      - alertname: UnmoorMostNodesGone
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, action: ReleaseClaim, hold: MostNodesGone}
            exp_annotations:
              summary: "Most nodes disappeared at once, so Unmoor waits with ReleaseClaim."
              description: "Their machines may still run, as after a fault of the control plane. `unmoor outages` lists them. Restart their kubelets or, for each machine that you know is off, run `unmoor fix node/NAME --machine-is-off`."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorAllReplicasLost
    interval: 1m
    input_series:
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="AllReplicasLost",pod="a"}', values: 0x20 1x20}
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="Paused",pod="a"}', values: 1x40}
      - {series: 'unmoor_stuck_workloads{workload_namespace="shop",workload="statefulset/db",reason="AllReplicasLost",command="unmoor explain db-0 -n shop",pod="a"}', values: 1x40}
      - {series: 'unmoor_stuck_workloads{workload_namespace="shop",workload="statefulset/other",reason="NodeDown",command="unmoor explain other-0 -n shop",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorAllReplicasLost, eval_time: 22m, exp_alerts: []}
      - alertname: UnmoorAllReplicasLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, action: ReleaseClaim, hold: AllReplicasLost}
            exp_annotations:
              summary: "A workload has lost the data of too many replicas, and they stay down."
              description: "Too few are left to refill them, so Unmoor starts none on an empty volume. Bring a node back or restore a backup. `unmoor explain` has the choices. For statefulset/db in namespace shop: `unmoor explain db-0 -n shop`."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorActionsPaused
    interval: 1m
    input_series:
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="Paused",pod="a"}', values: 0x20 1x20}
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="MostNodesGone",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorActionsPaused, eval_time: 25m, exp_alerts: []}
      - alertname: UnmoorActionsPaused
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, action: ReleaseClaim, hold: Paused}
            exp_annotations:
              summary: "ReleaseClaim is due, but Unmoor is paused."
              description: "`unmoor explain` shows what waits. To resume, run `kubectl annotate namespace unmoor-system unmoor.io/paused-`."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorPaused
    interval: 1m
    input_series:
      - {series: 'unmoor_paused{namespace="ops",pod="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: UnmoorPaused, eval_time: 35m, exp_alerts: []}
      - alertname: UnmoorPaused
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: info, namespace: ops}
            exp_annotations:
              summary: "Unmoor is paused, and would free no pod from a lost node."
              description: "To resume, run `kubectl annotate namespace ops unmoor.io/paused-`."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorUndecodableObjects
    interval: 1m
    input_series:
      - {series: 'unmoor_undecodable_objects{resource="volumerepairs",pod="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: UnmoorUndecodableObjects, eval_time: 25m, exp_alerts: []}
      - alertname: UnmoorUndecodableObjects
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, resource: volumerepairs}
            exp_annotations:
              summary: "Unmoor cannot read some volumerepairs, and skips them."
              description: "`unmoor explain` names each one and the value to correct."
              runbook: docs/troubleshooting.md#an-object-cannot-be-decoded
