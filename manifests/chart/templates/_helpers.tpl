{{/* Object names are fixed: a cluster has one Unmoor, and the binary knows them. */}}

{{- define "unmoor.selector" -}}
app.kubernetes.io/name: unmoor
{{- end }}

{{- define "unmoor.labels" -}}
{{ include "unmoor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/version" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The labels and those of one object, which win. It takes the root, and those. */}}
{{- define "unmoor.labelsWith" -}}
{{ merge (dict) (last .) (include "unmoor.labels" (first .) | fromYaml) | toYaml }}
{{- end }}

{{- define "unmoor.serviceAccount" -}}
{{ .Values.serviceAccount.name | default "unmoor" }}
{{- end }}

{{- define "unmoor.username" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "unmoor.serviceAccount" . }}
{{- end }}

{{- define "unmoor.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "unmoor.serviceAccount" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{- define "unmoor.image" -}}
{{- with .Values.image -}}
{{ include "unmoor.inRegistry" (list $ .repository) }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion | replace "+" "_" }}{{ end }}
{{- end }}
{{- end }}

{{- define "unmoor.placeholderImage" -}}
{{ include "unmoor.inRegistry" (list . (required "scaler.placeholderImage: want an image; --reuse-values drops its default" .Values.scaler.placeholderImage)) }}
{{- end }}

{{/* An image under global.imageRegistry, which replaces the host that its name has. It takes the root and the name. */}}
{{- define "unmoor.inRegistry" -}}
{{- with ((first .).Values.global).imageRegistry -}}
{{ trimSuffix "/" . }}/{{ regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" (last $) "" }}
{{- else -}}
{{ last . }}
{{- end }}
{{- end }}

{{/* What the schema cannot say in a readable way. */}}
{{- define "unmoor.validate" -}}
{{- if has (include "unmoor.scalerMode" .) (list "companion" "standalone") }}
  {{- if not .Values.scaler.cloudProvider }}
    {{- fail "scaler.cloudProvider: want aws or azure when the scaler is on" }}
  {{- end }}
  {{- if not (or .Values.scaler.autoDiscovery .Values.scaler.nodes) }}
    {{- fail "scaler.autoDiscovery or scaler.nodes: want at least one when the scaler is on" }}
  {{- end }}
{{- end }}
{{- if and .Values.scaler.enforceMinSize (eq (include "unmoor.scalerMode" .) "companion") }}
  {{- fail "scaler.enforceMinSize: want scaler.mode=standalone with it" }}
{{- end }}
{{- if and (eq .Values.certs.mode "files") (not .Values.certs.secretName) }}
  {{- fail "certs.secretName: want the Secret to mount when certs.mode is files" }}
{{- end }}
{{- if and .Values.certs.issuer (ne .Values.certs.mode "cert-manager") }}
  {{- fail "certs.issuer: want certs.mode=cert-manager with it" }}
{{- end }}
{{- if ne 3 (list (int .Values.webhook.port) (int .Values.metrics.port) (int .Values.health.port) | uniq | len) }}
  {{- fail "webhook.port, metrics.port and health.port: want three different ports" }}
{{- end }}
{{- $valueOf := dict "--scaler" "scaler.mode" "--placeholder-image" "scaler.placeholderImage" "--taint-out-of-service" "scaler.taintOutOfService" "--detach-from-gone-nodes" "repairs.detachFromGoneNodes" "--cluster-autoscaler-namespace" "scaler.clusterAutoscalerNamespace" "--certs" "certs.mode" "--namespace" "helm's --namespace" }}
{{- range .Values.extraArgs }}
  {{- $flag := splitList "=" . | first }}
  {{- if hasKey $valueOf $flag }}
    {{- fail (printf "extraArgs: set %s instead of %s, so that the rights follow" (get $valueOf $flag) $flag) }}
  {{- end }}
{{- end }}
{{- end }}
