{{- $name := include "warmscaler.name" . -}}
{{- $standalone := eq .Values.mode "standalone" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  selector: {{- include "warmscaler.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.metrics }}}
    {{- if $standalone }}
    - {name: provider, port: {{ .Values.ports.provider }}}
    - {name: expander, port: {{ .Values.ports.expander }}}
    {{- else if include "warmscaler.runsAutoscaler" . }}
    - {name: autoscaler, port: {{ .Values.ports.clusterAutoscaler }}}
    {{- end }}
{{- if and $standalone .Values.standalone.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "warmscaler.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.standalone.networkPolicy.from }}
      ports:
        - port: {{ .Values.ports.provider }}
        - port: {{ .Values.ports.expander }}
    - ports:
        - port: {{ .Values.ports.metrics }}
{{- end }}
