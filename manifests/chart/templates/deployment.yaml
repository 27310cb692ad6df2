{{- include "unmoor.validate" . }}
{{- $features := include "unmoor.features" . | fromYaml }}
{{- $volumes := .Values.extraVolumes | default list }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- if $features.certFiles }}
  {{- $volumes = prepend $volumes (dict "name" "tls" "secret" (dict "secretName" .Values.certs.secretName)) }}
  {{- $mounts = prepend $mounts (dict "name" "tls" "mountPath" "/etc/unmoor/tls" "readOnly" true) }}
{{- end }}
{{- $podLabels := merge (include "unmoor.selector" . | fromYaml) .Values.podLabels }}
{{- if .Values.azure.clientId }}{{ $_ := set $podLabels "azure.workload.identity/use" "true" }}{{ end }}
{{- /* For `helm upgrade --reuse-values` from a release that lacks these two values. */}}
{{- $podSecurity := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unmoor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network a new pod needs the ports of an old one. */}}
    rollingUpdate:
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "unmoor.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "unmoor.labelsWith" (list . $podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "unmoor.serviceAccount" . | quote }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        {{- .Values.podSecurityContext | default $podSecurity | toYaml | nindent 8 }}
      containers:
        - name: unmoor
          image: {{ include "unmoor.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "unmoor.args" . | nindent 12 }}
          {{- with include "unmoor.env" . }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}, protocol: TCP}
            - {name: health, containerPort: {{ .Values.health.port }}, protocol: TCP}
            {{- if $features.webhook }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- .Values.securityContext | default $security | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- /* A skew counts only nodes that would take the pod, so a single one takes all. A required zone would shut out nodes without one. */}}
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $otherwise }}
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "unmoor.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- /* The first that matches a taint counts. Without the last two, a lost replica is replaced five minutes later. */}}
      tolerations:
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      {{- range $field, $value := set (pick .Values "imagePullSecrets" "nodeSelector") "affinity" (include "unmoor.affinity" . | fromYaml) }}
      {{- with $value }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
