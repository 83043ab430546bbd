{{- if and (eq .Values.mode "standalone") (not .Values.standalone.tlsSecret) }}
{{- $name := include "warmscaler.name" . -}}
# The authority is warmscaler's own, since whoever holds one of its client
# certificates may resize groups.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-bootstrap
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-authority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }}-authority
  secretName: {{ $name }}-authority
  issuerRef: {name: {{ $name }}-bootstrap}
  duration: 175200h # 20 years
  # Cluster Autoscaler reads its trust root once. With the same key, the old root still fits.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  ca: {secretName: {{ $name }}-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-server
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  dnsNames: [{{ $name }}, {{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  secretName: {{ $name }}-server-tls
  issuerRef: {name: {{ $name }}}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-client
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
spec:
  commonName: cluster-autoscaler
  usages: [digital signature, client auth]
  secretName: {{ $name }}-client-tls
  issuerRef: {name: {{ $name }}}
  # Cluster Autoscaler reads this once too, so each pod starts with two years or more in hand.
  duration: 26280h
  renewBefore: 17520h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
