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
              summary: "No Unmoor replica is being scraped."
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
              summary: "No replica holds the lease, so only the webhook repairs anything."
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
              summary: "A replica's view of the cluster is out of date, so it decides nothing."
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
              summary: "A repair is stuck: VolumeAttached."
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
              summary: "A repair has been open for over 30 minutes."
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
              summary: "RewriteAffinity keeps failing."
              runbook: docs/troubleshooting.md#repairs-fail
  - name: UnmoorVolumesStranded
    interval: 1m
    input_series:
      - {series: 'unmoor_stranded_volumes{reason="LocalDataLost",pod="a"}', values: 0x10 2x30}
      - {series: 'unmoor_stranded_volumes{reason="UnknownDriver",pod="a"}', values: 0x40}
    alert_rule_test:
      - {alertname: UnmoorVolumesStranded, eval_time: 20m, exp_alerts: []}
      - alertname: UnmoorVolumesStranded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, reason: LocalDataLost}
            exp_annotations:
              summary: "Volumes are tied to a lost node and need a person: LocalDataLost."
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
              summary: "The API server does not reach Unmoor's webhook."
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
              summary: "The webhook's certificate expires within a week."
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
              summary: "Pool spot cannot deliver machines: NoCapacity."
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
              summary: "Pods are pending that no pool can help."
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
              summary: "Most list calls to the cloud fail."
              runbook: docs/troubleshooting.md#cloud-calls-fail
  - name: UnmoorPodsStuck
    interval: 1m
    input_series:
      - {series: 'unmoor_stuck_pods{reason="NoNodeInZone",pod="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: UnmoorPodsStuck, eval_time: 25m, exp_alerts: []}
      - alertname: UnmoorPodsStuck
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, reason: NoNodeInZone}
            exp_annotations:
              summary: "Pods with a volume are stuck: NoNodeInZone."
              runbook: docs/troubleshooting.md#a-pod-with-a-volume-is-stuck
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
              summary: "Most nodes look gone, so ReleaseClaim is held."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorAllReplicasLost
    interval: 1m
    input_series:
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="AllReplicasLost",pod="a"}', values: 0x20 1x20}
      - {series: 'unmoor_held_actions{action="ReleaseClaim",hold="Paused",pod="a"}', values: 1x40}
    alert_rule_test:
      - {alertname: UnmoorAllReplicasLost, eval_time: 22m, exp_alerts: []}
      - alertname: UnmoorAllReplicasLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, action: ReleaseClaim, hold: AllReplicasLost}
            exp_annotations:
              summary: "Too few replicas of a set have its data, so ReleaseClaim waits for a person."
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
              summary: "ReleaseClaim is due, and Unmoor is paused."
              runbook: docs/troubleshooting.md#an-action-is-held
  - name: UnmoorPaused
    interval: 1m
    input_series:
      - {series: 'unmoor_paused{pod="a"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: UnmoorPaused, eval_time: 35m, exp_alerts: []}
      - alertname: UnmoorPaused
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "Unmoor is paused."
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
              summary: "Some volumerepairs cannot be decoded, and are skipped."
              runbook: docs/troubleshooting.md#an-object-cannot-be-decoded
