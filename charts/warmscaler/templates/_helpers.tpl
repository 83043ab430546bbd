{{/* The name of most objects. It leaves room for a suffix. */}}
{{- define "warmscaler.name" -}}
{{- ternary .Release.Name (printf "%s-warmscaler" .Release.Name) (contains "warmscaler" .Release.Name) | replace "." "-" | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{- define "warmscaler.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "warmscaler.name" .) -}}
{{- end }}

{{/*
Where warmscaler keeps its ConfigMaps and its Lease. RBAC cannot narrow those
rights by name, and in kube-system they would reach aws-auth.
*/}}
{{- define "warmscaler.stateNamespace" -}}
{{- ternary (printf "%s-state" (include "warmscaler.name" .)) .Release.Namespace (eq .Release.Namespace "kube-system") -}}
{{- end }}

{{/* Not empty if the pod holds Cluster Autoscaler. */}}
{{- define "warmscaler.runsAutoscaler" -}}
{{- if and (eq .Values.mode "sidecar") (not .Values.dryRun) }}true{{ end -}}
{{- end }}

{{- define "warmscaler.selector" -}}
app.kubernetes.io/name: warmscaler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "warmscaler.labels" -}}
app.kubernetes.io/name: warmscaler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list IMAGE-VALUES DEFAULT-TAG). */}}
{{- define "warmscaler.image" -}}
{{- $image := first . -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (last .)) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* The Cluster Autoscaler release for this cluster, or the newest that the chart knows. */}}
{{- define "warmscaler.autoscalerTag" -}}
{{- $releases := dict "30" "v1.30.7" "31" "v1.31.5" "32" "v1.32.7" "33" "v1.33.6" "34" "v1.34.5" "35" "v1.35.2" "36" "v1.36.1" -}}
{{- get $releases (toString (semver .Capabilities.KubeVersion.Version).Minor) | default (get $releases "36") -}}
{{- end }}

{{/* Takes (list NAME NAMESPACE ROOT), and binds that Role, or ClusterRole if NAMESPACE is empty, to the service account. */}}
{{- define "warmscaler.binding" -}}
{{- $name := index . 0 }}{{ $namespace := index . 1 }}{{ $root := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "warmscaler.serviceAccount" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "warmscaler.labels" $root | nindent 4 }}
{{- end }}
