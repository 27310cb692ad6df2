{{/* The features of files/permissions.yaml that the values turn on. */}}
{{- define "unmoor.features" -}}
{{- $scaler := include "unmoor.scalerMode" . }}
{{- $webhook := and .Values.webhook.enabled (not .Values.readOnly) }}
{{- $certs := ternary .Values.certs.mode "none" $webhook }}
leaderElection: true
strip: {{ include "unmoor.stillOn" (list . .Values.repairs.stripSelectedNode "--strip-selected-node") }}
rewrite: {{ include "unmoor.stillOn" (list . .Values.repairs.rewriteAffinity "--rewrite-affinity") }}
release: {{ include "unmoor.stillOn" (list . .Values.repairs.releaseClaims "--release-claims") }}
webhook: {{ $webhook }}
selfCertificate: {{ eq $certs "self" }}
certManager: {{ eq $certs "cert-manager" }}
ownIssuer: {{ and (eq $certs "cert-manager") (not .Values.certs.issuer) }}
certFiles: {{ eq $certs "files" }}
scaler: {{ has $scaler (list "companion" "standalone") }}
delegate: {{ eq $scaler "delegate" }}
placeholders: {{ and (eq $scaler "delegate") (not (or .Values.readOnly .Values.dryRun .Values.scaler.dryRun)) }}
companion: {{ eq $scaler "companion" }}
standalone: {{ eq $scaler "standalone" }}
scaleDown: {{ and (eq $scaler "standalone") (include "unmoor.stillOn" (list . .Values.scaler.scaleDown "--scale-down-enabled") | eq "true") }}
fencing: {{ and (not .Values.scaler.dryRun) (include "unmoor.stillOn" (list . .Values.scaler.taintOutOfService "--taint-out-of-service") | eq "true") }}
detach: {{ include "unmoor.stillOn" (list . .Values.repairs.detachFromGoneNodes "--detach-from-gone-nodes") }}
{{- end }}

{{/* Whether neither a switch's value nor its flag in extraArgs turns it off. It takes the root, the value and the flag. */}}
{{- define "unmoor.stillOn" -}}
{{ and (include "unmoor.unlessFalse" (index . 1) | empty | not) (not (has (print (last .) "=false") (first .).Values.extraArgs)) }}
{{- end }}

{{/* Empty only for false. After `helm upgrade --reuse-values`, a switch that is newer than the release is nil. */}}
{{- define "unmoor.unlessFalse" -}}
{{ if ne (toString .) "false" }}true{{ end }}
{{- end }}
