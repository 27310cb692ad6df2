groups:
  - name: unmoor
    rules:
      - alert: UnmoorDown
        expr: absent(unmoor_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No Unmoor replica is being scraped."
          runbook: docs/troubleshooting.md#unmoor-is-not-running
      - alert: UnmoorNoLeader
        expr: max without (instance, pod) (leader_election_master_status{name="unmoor"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No replica holds the lease, so only the webhook repairs anything."
          runbook: docs/troubleshooting.md#no-replica-leads
      - alert: UnmoorViewStale
        expr: min without (instance, pod) (unmoor_view_fresh) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica's view of the cluster is out of date, so it decides nothing."
          runbook: docs/troubleshooting.md#the-view-is-stale
      - alert: UnmoorPodsStuck
        expr: max without (instance, pod) (unmoor_stuck_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pods with a volume are stuck: {{ $labels.reason }}."
          runbook: docs/troubleshooting.md#a-pod-with-a-volume-is-stuck
      - alert: UnmoorMostNodesGone
        expr: max without (instance, pod) (unmoor_held_actions{hold="MostNodesGone"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most nodes look gone, so {{ $labels.action }} is held."
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorAllReplicasLost
        expr: max without (instance, pod) (unmoor_held_actions{hold="AllReplicasLost"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Too few replicas of a set have its data, so {{ $labels.action }} waits for a person."
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorActionsPaused
        expr: max without (instance, pod) (unmoor_held_actions{hold="Paused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.action }} is due, and Unmoor is paused."
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorPaused
        expr: max without (instance, pod) (unmoor_paused) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Unmoor is paused."
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorUndecodableObjects
        expr: max without (instance, pod) (unmoor_undecodable_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some {{ $labels.resource }} cannot be decoded, and are skipped."
          runbook: docs/troubleshooting.md#an-object-cannot-be-decoded
      - alert: UnmoorRepairStuck
        expr: max without (instance, pod) (unmoor_stuck_repairs) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A repair is stuck: {{ $labels.reason }}."
          runbook: docs/troubleshooting.md#a-repair-does-not-finish
      - alert: UnmoorRepairOpenTooLong
        expr: max without (instance, pod) (unmoor_oldest_open_repair_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A repair has been open for over 30 minutes."
          runbook: docs/troubleshooting.md#a-repair-does-not-finish
      - alert: UnmoorRepairsFailing
        expr: sum without (instance, pod) (increase(unmoor_repairs_total{result="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.action }} keeps failing."
          runbook: docs/troubleshooting.md#repairs-fail
      - alert: UnmoorVolumesStranded
        expr: max without (instance, pod) (unmoor_stranded_volumes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Volumes are tied to a lost node and need a person: {{ $labels.reason }}."
          runbook: docs/troubleshooting.md#a-volume-is-reported-and-not-repaired
      - alert: UnmoorWebhookUnreachable
        expr: max without (instance, pod) (unmoor_webhook_probe_success) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API server does not reach Unmoor's webhook."
          runbook: docs/troubleshooting.md#the-webhook-is-not-called
      - alert: UnmoorCertificateExpiring
        expr: min without (instance, pod) (unmoor_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The webhook's certificate expires within a week."
          runbook: docs/troubleshooting.md#the-certificate-is-not-renewed
      - alert: UnmoorPoolBackedOff
        expr: max without (instance, pod) (unmoor_pool_backoff) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} cannot deliver machines: {{ $labels.reason }}."
          runbook: docs/troubleshooting.md#a-pool-is-backed-off
      - alert: UnmoorPodsBlocked
        expr: max without (instance, pod) (unmoor_pending_pods{verdict="Blocked"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Pods are pending that no pool can help."
          runbook: docs/troubleshooting.md#a-pod-stays-pending
      - alert: UnmoorCloudCallsFailing
        expr: >-
          sum without (instance, pod, result) (rate(unmoor_cloud_calls_total{result!="success"}[10m])) /
          sum without (instance, pod, result) (rate(unmoor_cloud_calls_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.operation }} calls to the cloud fail."
          runbook: docs/troubleshooting.md#cloud-calls-fail
