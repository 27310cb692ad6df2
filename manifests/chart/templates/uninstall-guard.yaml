{{- /*
During a replacement the PV exists only in its VolumeRepair, and only Unmoor puts it back. While one
is unfinished, this policy refuses to delete what Unmoor runs on. It also refuses to create the
pre-delete hook below, which stops `helm uninstall` before it has removed anything, and needs no pod.
*/}}
{{- if .Values.admissionPolicies.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-uninstall-guard
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  # Without the CRD there is no repair to wait for.
  failurePolicy: Ignore
  paramKind: {apiVersion: unmoor.io/v1alpha1, kind: VolumeRepair}
  matchConstraints:
    objectSelector:
      matchLabels: {unmoor.io/needed-by-repairs: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, serviceaccounts], operations: [DELETE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [DELETE]}
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: ["*"], operations: [DELETE]}
  validations:
    - expression: "!params.metadata.?finalizers.orValue([]).exists(name, name.startsWith('unmoor.io/'))"
      messageExpression: >-
        'VolumeRepair ' + params.metadata.name + ' is unfinished. Uninstall Unmoor once `kubectl get volumerepairs` shows that it has ended'
      reason: Forbidden
---
{{ include "unmoor.policyBinding" (dict "root" . "name" "unmoor-uninstall-guard") }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: unmoor-uninstall-check
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "unmoor.guardedLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
