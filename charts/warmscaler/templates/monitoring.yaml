{{- $name := include "warmscaler.name" . -}}
{{- $labels := merge (include "warmscaler.labels" . | fromYaml) .Values.monitoring.labels -}}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{ omit (include "warmscaler.selector" . | fromYaml) "app.kubernetes.io/component" | toJson }}
  endpoints:
    - port: metrics
    {{- if include "warmscaler.runsAutoscaler" . }}
    - port: autoscaler
    {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  warmscaler.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
