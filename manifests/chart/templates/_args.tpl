{{- define "unmoor.args" -}}
{{- $features := include "unmoor.features" . | fromYaml -}}
- run
- --namespace={{ .Release.Namespace }}
- --node-gone-grace={{ .Values.repairs.nodeGoneGrace }}
- --release-grace={{ .Values.repairs.releaseGrace }}
{{- with .Values.repairs.namespaceSelector }}
- {{ print "--repair-namespace-selector=" . | quote }}
{{- end }}
{{- with .Values.repairs }}
{{- include "unmoor.flagsIfSet" (dict "max-concurrent-repairs" .maxConcurrent "max-repairs-per-hour" .maxPerHour) }}
{{- end }}
{{- range $feature, $flag := dict "strip" "strip-selected-node" "rewrite" "rewrite-affinity" "release" "release-claims" "detach" "detach-from-gone-nodes" "fencing" "taint-out-of-service" }}
{{- if not (get $features $feature) }}
- --{{ $flag }}=false
{{- end }}
{{- end }}
- --metrics-bind-address=:{{ .Values.metrics.port }}
- --health-probe-bind-address=:{{ .Values.health.port }}
{{- if $features.webhook }}
- --webhook-bind-address=:{{ .Values.webhook.port }}
- --certs={{ .Values.certs.mode }}
{{- with .Values.certs.issuer }}
- {{ print "--cert-issuer=" . | quote }}
{{- end }}
{{- if eq .Values.certs.mode "files" }}
- --cert-dir=/etc/unmoor/tls
{{- end }}
{{- else }}
- --webhook-bind-address=0
{{- end }}
{{- if or .Values.dryRun .Values.readOnly }}
- --dry-run
{{- end }}
{{- with .Values.scaler.clusterAutoscalerNamespace }}
- --cluster-autoscaler-namespace={{ . }}
{{- end }}
{{- if ne (include "unmoor.scalerMode" .) "off" }}
- --scaler={{ include "unmoor.scalerMode" . }}
{{- if .Values.scaler.dryRun }}
- --scaler-dry-run
{{- end }}
{{- end }}
{{- /* Pools without a scaler are left over from one, and so may be the cloud: its credentials can be gone. */}}
{{- if and .Values.scaler.cloudProvider (or $features.scaler (not (or .Values.scaler.autoDiscovery .Values.scaler.nodes))) }}
- --cloud-provider={{ .Values.scaler.cloudProvider }}
{{- end }}
{{- if eq (include "unmoor.scalerMode" .) "delegate" }}
- {{ print "--placeholder-image=" (include "unmoor.placeholderImage" .) | quote }}
{{- else if ne (include "unmoor.scalerMode" .) "off" }}
{{- if and $features.standalone (not $features.scaleDown) }}
- --scale-down-enabled=false
{{- end }}
{{- with .Values.scaler }}
{{- include "unmoor.flagsIfSet" (dict "enforce-node-group-min-size" .enforceMinSize "scale-down-unready-time" .scaleDownUnreadyTime "ignore-daemonsets-utilization" .ignoreDaemonSetsUtilization) }}
{{- end }}
{{- range .Values.scaler.statusTaints }}
- {{ print "--status-taint=" . | quote }}
{{- end }}
{{- range .Values.scaler.autoDiscovery }}
- {{ print "--node-group-auto-discovery=" . | quote }}
{{- end }}
{{- range .Values.scaler.nodes }}
- {{ print "--nodes=" . | quote }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* A flag for each value of a dict that is not empty. JSON keeps a large number from getting an exponent. */}}
{{- define "unmoor.flagsIfSet" -}}
{{- range $flag, $value := . }}
{{- if $value }}
- --{{ $flag }}={{ toJson $value | trimAll "\"" }}
{{- end }}
{{- end }}
{{- end }}

{{- define "unmoor.env" -}}
{{- $cloud := dict "AWS_REGION" .Values.aws.region "ARM_SUBSCRIPTION_ID" .Values.azure.subscriptionId "ARM_RESOURCE_GROUP" .Values.azure.resourceGroup }}
{{- $env := list }}
{{- range $name, $value := $cloud }}
  {{- if $value }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- with concat $env .Values.env }}{{ toYaml . }}{{ end }}
{{- end }}
