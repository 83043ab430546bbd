{{- if include "warmscaler.runsAutoscaler" . }}
{{- $name := print (include "warmscaler.name" .) "-autoscaler" -}}
{{- $autoscaler := .Values.clusterAutoscaler -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses], verbs: [list, watch]}
  {{- with $autoscaler.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
{{ include "warmscaler.binding" (list $name "" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $autoscaler.namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ get $autoscaler.args "status-config-map-name" | default "cluster-autoscaler-status" | quote }}]
    verbs: [get, update, delete]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ get $autoscaler.args "leader-elect-resource-name" | default "cluster-autoscaler" | quote }}]
    verbs: [get, update]
---
{{ include "warmscaler.binding" (list $name $autoscaler.namespace .) }}
{{- with $autoscaler.expanderPriorities }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ $autoscaler.namespace | quote }}
  labels: {{- include "warmscaler.labels" $ | nindent 4 }}
data:
  {{- /* toYaml would quote the keys, which must be numbers. */}}
  priorities: |
    {{- range $priority, $patterns := . }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
{{- end }}
{{- end }}
