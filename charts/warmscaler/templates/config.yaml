apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "warmscaler.name" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
data:
  settings.yaml: |
    {{- dict "groups" .Values.groupSettings | toYaml | nindent 4 }}
  cloud-config.yaml: |
    grpc_timeout: {{ .Values.clusterAutoscaler.grpcTimeout }}
    {{- if eq .Values.mode "sidecar" }}
    address: 127.0.0.1:{{ .Values.ports.provider }}
    {{- else }}
    address: {{ include "warmscaler.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.ports.provider }}
    cert: /etc/warmscaler/tls/tls.crt
    key: /etc/warmscaler/tls/tls.key
    cacert: /etc/warmscaler/tls/ca.crt
    {{- end }}
