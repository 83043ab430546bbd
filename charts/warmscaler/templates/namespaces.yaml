{{- $names := list }}
{{- if eq .Values.prepull.namespace .Release.Namespace }}
{{- fail "prepull.namespace must not be the release's: warmscaler could then run pods under the accounts there" }}
{{- end }}
{{- if .Values.prepull.createNamespace }}{{ $names = append $names .Values.prepull.namespace }}{{ end }}
{{- $state := include "warmscaler.stateNamespace" . }}
{{- if ne $state .Release.Namespace }}{{ $names = append $names $state }}{{ end }}
{{- range $names }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels:
    {{- include "warmscaler.labels" $ | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
