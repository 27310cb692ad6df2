{{- define "unmoor.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "unmoor.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}

{{- if .Values.admissionPolicies.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-no-host-volumes
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An update cannot change a PV's source, and ReleaseClaim has to set Retain on local PVs.
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == '{{ include "unmoor.username" . }}'
  validations:
    - expression: "!has(object.spec.hostPath) && !has(object.spec.local)"
      message: Unmoor's account may not create hostPath or local volumes
      reason: Forbidden
---
{{ include "unmoor.policyBinding" (dict "root" . "name" "unmoor-no-host-volumes") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-repair-writers
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [unmoor.io], apiVersions: ["*"], resources: [volumerepairs], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: not-unmoor-or-kubernetes
      expression: >-
        !(request.userInfo.username in ['{{ include "unmoor.username" . }}',
        'system:kube-controller-manager',
        'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:storage-version-migrator-controller'])
  validations:
    # Administrators and their backup tools pass, and gain nothing that they did not have.
    - expression: authorizer.group('').resource('persistentvolumes').check('create').allowed()
      message: Unmoor creates PersistentVolumes from VolumeRepairs, so only those who may create PersistentVolumes may write them
      reason: Forbidden
---
{{ include "unmoor.policyBinding" (dict "root" . "name" "unmoor-repair-writers") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: unmoor-ca-bundle-only
  labels:
    {{- include "unmoor.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  matchConditions:
    - name: by-unmoor
      expression: request.userInfo.username == '{{ include "unmoor.username" . }}'
  validations:
    # Whoever can widen a mutating webhook's rules can rewrite any object in the cluster.
    - expression: >-
        object.?webhooks.orValue([]).all(now, oldObject.webhooks.exists(was, now.name == was.name
        {{- range list "?rules" "?matchConditions" "?namespaceSelector" "?objectSelector" "?failurePolicy" "?timeoutSeconds" "clientConfig.?url" "clientConfig.?service" }}
        && now.{{ . }} == was.{{ . }}
        {{- end }}))
      message: Unmoor's account may not change what its webhook sees or where it is sent
      reason: Forbidden
---
{{ include "unmoor.policyBinding" (dict "root" . "name" "unmoor-ca-bundle-only") }}
{{- end }}
