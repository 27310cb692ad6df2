{{- define "unmoor.webhookSettings" -}}
admissionReviewVersions: [v1]
failurePolicy: Ignore
sideEffects: NoneOnDryRun
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
{{- end }}

{{- /* The self-probe is a dry run, and has to get through. */}}
{{- define "unmoor.notOwnWrite" -}}
- name: not-unmoors-own-write
  expression: request.dryRun || request.userInfo.username != '{{ include "unmoor.username" . }}'
{{- end }}

{{- $features := include "unmoor.features" . | fromYaml }}
{{- if $features.webhook }}
apiVersion: v1
kind: Service
metadata:
  name: unmoor-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  {{- with .Values.webhook.externalName }}
  type: ExternalName
  externalName: {{ quote . }}
  {{- else }}
  selector:
    {{- include "unmoor.selector" . | nindent 4 }}
  {{- end }}
  ports:
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook, protocol: TCP}
---
{{- /* No caBundle: Unmoor or cert-manager writes it, and a placeholder would drift forever. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: unmoor
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
  annotations:
    # Keeps AKS from editing namespaceSelector.
    admissions.enforcer/disabled: "true"
    {{- if eq .Values.certs.mode "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/unmoor-webhook
    {{- end }}
    {{- with .Values.webhook.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
webhooks:
  - name: claims.unmoor.io
    {{- include "unmoor.webhookSettings" . | nindent 4 }}
    clientConfig:
      service: {name: unmoor-webhook, namespace: {{ .Release.Namespace | quote }}, port: {{ .Values.webhook.port }}, path: /mutate-claim}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE], scope: Namespaced}
    matchConditions:
      - name: has-selected-node
        expression: object.metadata.?annotations[?'volume.kubernetes.io/selected-node'].hasValue()
      # An update that sets the annotation is the scheduler's.
      - name: not-being-scheduled
        expression: >-
          request.operation == 'CREATE' ||
          oldObject.metadata.?annotations[?'volume.kubernetes.io/selected-node'] ==
          object.metadata.?annotations[?'volume.kubernetes.io/selected-node']
      {{- include "unmoor.notOwnWrite" . | nindent 6 }}
  {{- if and $features.rewrite (include "unmoor.admitsVolumes" .) }}
  - name: volumes.unmoor.io
    {{- include "unmoor.webhookSettings" . | nindent 4 }}
    clientConfig:
      service: {name: unmoor-webhook, namespace: {{ .Release.Namespace | quote }}, port: {{ .Values.webhook.port }}, path: /mutate-volume}
    rules:
      # Never UPDATE: affinity is immutable, so a patch would fail the update.
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE], scope: Cluster}
    matchConditions:
      - name: needs-more-than-a-current-zone-key
        expression: >-
          object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).exists(term,
          term.?matchExpressions.orValue([]).exists(requirement,
          requirement.key.startsWith('failure-domain.beta.') ||
          !(requirement.key.endsWith('/zone') || requirement.key.endsWith('/region'))))
      {{- include "unmoor.notOwnWrite" . | nindent 6 }}
  {{- end }}
{{- end }}
