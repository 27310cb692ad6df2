groups:
  - name: unmoor
    rules:
      - alert: UnmoorDown
        expr: absent(unmoor_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Unmoor is not running, or Prometheus cannot scrape it."
          description: >-
            While it is down, pods on a lost node stay stuck. Check its pods: `kubectl get pods -A -l app.kubernetes.io/name=unmoor`.
          runbook: docs/troubleshooting.md#unmoor-is-not-running
      - alert: UnmoorNoLeader
        expr: max without (instance, pod) (leader_election_master_status{name="unmoor"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No Unmoor replica is the leader, so pods on a lost node stay stuck."
          description: >-
            Its log says why no replica can take the Lease: `kubectl -n {{ or $labels.namespace "unmoor-system" }} logs -l
            app.kubernetes.io/name=unmoor --tail=100 --prefix`.
          runbook: docs/troubleshooting.md#no-replica-leads
      - alert: UnmoorViewStale
        expr: min without (instance, pod) (unmoor_view_fresh) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An Unmoor replica cannot keep up with the API server."
          description: >-
            It does nothing until its lists and watches work again. Its log names the resource: `kubectl -n
            {{ or $labels.namespace "unmoor-system" }} logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`.
          runbook: docs/troubleshooting.md#the-view-is-stale
      - alert: UnmoorPodsStuck
        # The count stands in for a reason whose workloads are all beyond the cap on their series.
        expr: >-
          max without (instance, pod) (unmoor_stuck_workloads) or ignoring (workload_namespace, workload, command)
          max without (instance, pod) (unmoor_stuck_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.workload }}{{ $labels.workload }} in namespace {{ $labels.workload_namespace }} has a stuck pod{{ else }}Pods with a
            volume are stuck{{ end }} ({{ $labels.reason }}).
          description: 'For the cause and the command that frees it, run `{{ or $labels.command "unmoor explain" }}`, which changes nothing.'
          runbook: docs/troubleshooting.md#a-pod-with-a-volume-is-stuck
      - alert: UnmoorDataGivenUp
        expr: max without (instance, pod) (unmoor_data_given_up)
        labels: {severity: warning}
        annotations:
          summary: "Claim {{ $labels.claim }} in namespace {{ $labels.claim_namespace }} was given a new, empty volume."
          description: >-
            Its data was on node {{ $labels.lost_node }}. The old volume is kept as {{ $labels.volume }}. Once that node and its disk are
            back, {{ if $labels.command }}`{{ $labels.command }}` restores it.{{ else }}bind it to a claim of another name to read
            it.{{ end }}
          runbook: docs/troubleshooting.md#data-was-given-up
      - alert: UnmoorMostNodesGone
        expr: max without (instance, pod) (unmoor_held_actions{hold="MostNodesGone"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most nodes disappeared at once, so Unmoor waits with {{ $labels.action }}."
          description: >-
            Their machines may still run, as after a fault of the control plane. `unmoor outages` lists them. Restart their kubelets or, for
            each machine that you know is off, run `unmoor fix node/NAME --machine-is-off`.
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorAllReplicasLost
        expr: max without (instance, pod) (unmoor_held_actions{hold="AllReplicasLost"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A workload has lost the data of too many replicas, and they stay down."
          description: >-
            Too few are left to refill them, so Unmoor starts none on an empty volume. Bring a node back or restore a backup. `unmoor explain`
            has the
            choices.{{ range printf "max by (workload_namespace, workload, command) (unmoor_stuck_workloads{reason=%q})" $labels.hold | query | sortByLabel "command" }}
            For {{ .Labels.workload }} in namespace {{ .Labels.workload_namespace }}: `{{ .Labels.command }}`.{{ end }}
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorActionsPaused
        expr: max without (instance, pod) (unmoor_held_actions{hold="Paused"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.action }} is due, but Unmoor is paused."
          description: >-
            `unmoor explain` shows what waits. To resume, run `kubectl annotate namespace {{ or $labels.namespace "unmoor-system" }}
            unmoor.io/paused-`.
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorPaused
        expr: max without (instance, pod) (unmoor_paused) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Unmoor is paused, and would free no pod from a lost node."
          description: 'To resume, run `kubectl annotate namespace {{ or $labels.namespace "unmoor-system" }} unmoor.io/paused-`.'
          runbook: docs/troubleshooting.md#an-action-is-held
      - alert: UnmoorUndecodableObjects
        expr: max without (instance, pod) (unmoor_undecodable_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Unmoor cannot read some {{ $labels.resource }}, and skips them."
          description: "`unmoor explain` names each one and the value to correct."
          runbook: docs/troubleshooting.md#an-object-cannot-be-decoded
      - alert: UnmoorRepairStuck
        expr: max without (instance, pod) (unmoor_stuck_repairs) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A volume's repair is past its deadline ({{ $labels.reason }}), and its pod stays down."
          description: >-
            `kubectl get volumerepairs -o wide` names the claim and what it waits for. Do not delete the VolumeRepair, which may hold the only
            copy of the PersistentVolume.
          runbook: docs/troubleshooting.md#a-repair-does-not-finish
      - alert: UnmoorRepairOpenTooLong
        expr: max without (instance, pod) (unmoor_oldest_open_repair_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume's repair has not finished in 30 minutes."
          description: "`kubectl get volumerepairs -o wide` names the claim and what it waits for."
          runbook: docs/troubleshooting.md#a-repair-does-not-finish
      - alert: UnmoorRepairsFailing
        expr: sum without (instance, pod) (increase(unmoor_repairs_total{result="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Unmoor's {{ $labels.action }} keeps failing."
          description: >-
            An admission policy or a missing right may refuse its writes. The errors name the claims: `kubectl get events -A --field-selector
            reason=RepairFailed`, `kubectl get volumerepairs -o wide`.
          runbook: docs/troubleshooting.md#repairs-fail
      - alert: UnmoorVolumesStranded
        expr: max without (instance, pod) (unmoor_stranded_volumes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Volumes can only be used on a lost node, and Unmoor will not move them by itself ({{ $labels.reason }})."
          description: >-
            `unmoor explain` names them and says what to
            run.{{ range printf "max by (workload_namespace, workload, command) (unmoor_stuck_workloads{reason=%q})" $labels.reason | query | sortByLabel "command" }}
            For {{ .Labels.workload }} in namespace {{ .Labels.workload_namespace }}: `{{ .Labels.command }}`.{{ end }}
          runbook: docs/troubleshooting.md#a-volume-is-reported-and-not-repaired
      - alert: UnmoorWebhookUnreachable
        expr: max without (instance, pod) (unmoor_webhook_probe_success) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API server cannot reach Unmoor's webhook."
          description: >-
            This is not urgent: the controller makes the same repairs a little later. Check firewalls and network policies, and the error in
            `kubectl -n {{ or $labels.namespace "unmoor-system" }} logs -l app.kubernetes.io/name=unmoor --tail=100 --prefix`.
          runbook: docs/troubleshooting.md#the-webhook-is-not-called
      - alert: UnmoorCertificateExpiring
        expr: min without (instance, pod) (unmoor_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of Unmoor's webhook expires within a week."
          description: >-
            It should have been renewed by now. Check whatever issues it, and `kubectl -n {{ or $labels.namespace "unmoor-system" }} logs -l
            app.kubernetes.io/name=unmoor --tail=100 --prefix`.
          runbook: docs/troubleshooting.md#the-certificate-is-not-renewed
      - alert: UnmoorPoolBackedOff
        expr: max without (instance, pod) (unmoor_pool_backoff) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Node pool {{ $labels.pool }} cannot get machines ({{ $labels.reason }})."
          description: >-
            Pods that need this pool stay Pending. `kubectl get scalingpools -o yaml` has the cloud's message and the time of the next try.
          runbook: docs/troubleshooting.md#a-pool-is-backed-off
      - alert: UnmoorPodsBlocked
        expr: max without (instance, pod) (unmoor_pending_pods{verdict="Blocked"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Pods are Pending, and no pool's new node would fit them."
          description: "`unmoor explain` names them, and says why for each pool."
          runbook: docs/troubleshooting.md#a-pod-stays-pending
      - alert: UnmoorCloudCallsFailing
        expr: >-
          sum without (instance, pod, result) (rate(unmoor_cloud_calls_total{result!="success"}[10m])) /
          sum without (instance, pod, result) (rate(unmoor_cloud_calls_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most of Unmoor's {{ $labels.operation }} calls to the cloud fail."
          description: >-
            Node pools may not grow or shrink. Its log has the cloud's error: `kubectl -n {{ or $labels.namespace "unmoor-system" }} logs -l
            app.kubernetes.io/name=unmoor --tail=100 --prefix`.
          runbook: docs/troubleshooting.md#cloud-calls-fail
