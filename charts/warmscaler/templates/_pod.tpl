{{/* What the Deployment's pods and the uninstall Job's have in common. */}}
{{- define "warmscaler.podSettings" -}}
serviceAccountName: {{ include "warmscaler.serviceAccount" . | quote }}
automountServiceAccountToken: true
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "warmscaler.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container of warmscaler's own image has. */}}
{{- define "warmscaler.containerSettings" -}}
{{ include "warmscaler.image" (list .Values.image .Chart.AppVersion) }}
{{ include "warmscaler.containerSecurity" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson .Values.resources }}
env:
  - name: AWS_REGION
    value: {{ .Values.awsRegion | quote }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The flags that all commands share. */}}
{{- define "warmscaler.sharedArgs" -}}
- --namespace={{ include "warmscaler.stateNamespace" . }}
- --config=/etc/warmscaler/config/settings.yaml
- --log-level={{ .Values.log.level }}
- --log-format={{ .Values.log.format }}
{{- if .Values.autoDiscovery.enabled }}
{{- $tags := .Values.autoDiscovery.tags | default (list "k8s.io/cluster-autoscaler/enabled" (print "k8s.io/cluster-autoscaler/" .Values.clusterName)) }}
- {{ print "--node-group-auto-discovery=asg:tag=" (join "," $tags) | quote }}
{{- else if not .Values.autoscalingGroups }}
{{- fail "autoDiscovery.enabled is false, so name at least one group in autoscalingGroups" }}
{{- end }}
{{- range .Values.autoscalingGroups }}
- {{ printf "--nodes=%d:%d:%s" (int .minSize) (int .maxSize) .name | quote }}
{{- end }}
{{- end }}

{{- define "warmscaler.serveContainer" -}}
name: warmscaler
{{ include "warmscaler.containerSettings" . }}
args:
  - serve
  {{- include "warmscaler.sharedArgs" . | nindent 2 }}
  {{- if eq .Values.mode "sidecar" }}
  - --address=127.0.0.1:{{ .Values.ports.provider }}
  - --insecure
  - --expander-address=127.0.0.1:{{ .Values.ports.expander }}
  {{- else }}
  - --address={{ .Values.bindAddress }}:{{ .Values.ports.provider }}
  - --cert=/etc/warmscaler/tls/tls.crt
  - --key-cert=/etc/warmscaler/tls/tls.key
  - --ca-cert=/etc/warmscaler/tls/ca.crt
  - --expander-address={{ .Values.bindAddress }}:{{ .Values.ports.expander }}
  {{- end }}
  - --expander-cert=/etc/warmscaler/tls/tls.crt
  - --expander-key=/etc/warmscaler/tls/tls.key
  - --metrics-address={{ .Values.bindAddress }}:{{ .Values.ports.metrics }}
  - --prepull-namespace={{ .Values.prepull.namespace }}
  {{- with .Values.queueUrl }}
  - {{ print "--queue-url=" . | quote }}
  {{- end }}
  {{- if .Values.dryRun }}
  - --dry-run
  {{- end }}
ports:
  - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
  {{- if eq .Values.mode "standalone" }}
  - {name: provider, containerPort: {{ .Values.ports.provider }}}
  - {name: expander, containerPort: {{ .Values.ports.expander }}}
  {{- end }}
startupProbe:
  httpGet: {path: /readyz, port: {{ .Values.ports.metrics }}}
  periodSeconds: 1
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /readyz, port: {{ .Values.ports.metrics }}}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: {{ .Values.ports.metrics }}}
  timeoutSeconds: 5
volumeMounts:
  - {name: config, mountPath: /etc/warmscaler/config, readOnly: true}
  - {name: tls, mountPath: /etc/warmscaler/tls, readOnly: true}
{{- end }}

{{- define "warmscaler.autoscalerContainer" -}}
{{- $autoscaler := .Values.clusterAutoscaler -}}
{{- $args := $autoscaler.args -}}
{{- /* It refuses to start with both kinds of balancing flag. */ -}}
{{- if get $args "balancing-label" }}{{ $args = omit $args "balancing-ignore-label" }}{{ end -}}
name: cluster-autoscaler
{{ include "warmscaler.image" (list $autoscaler.image (include "warmscaler.autoscalerTag" .)) }}
{{ include "warmscaler.containerSecurity" . }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson $autoscaler.resources }}
command: [/cluster-autoscaler]
args:
  - --cloud-provider=externalgrpc
  - --cloud-config=/etc/warmscaler/config/cloud-config.yaml
  - --namespace={{ $autoscaler.namespace }}
  - --address={{ .Values.bindAddress }}:{{ .Values.ports.clusterAutoscaler }}
  - --grpc-expander-url=127.0.0.1:{{ .Values.ports.expander }}
  - --grpc-expander-cert=/etc/warmscaler/tls/tls.crt
  {{- range $flag, $values := $args }}
  {{- range ternary $values (list $values) (kindIs "slice" $values) }}
  {{- if not (kindIs "invalid" .) }}
  {{- /* Printed plainly, a large number would get an exponent. */}}
  - {{ printf "--%s=%s" $flag (ternary . (toJson .) (kindIs "string" .)) | quote }}
  {{- end }}
  {{- end }}
  {{- end }}
ports:
  - {name: autoscaler, containerPort: {{ .Values.ports.clusterAutoscaler }}}
livenessProbe:
  httpGet: {path: /health-check, port: {{ .Values.ports.clusterAutoscaler }}}
  timeoutSeconds: 5
volumeMounts:
  - {name: config, mountPath: /etc/warmscaler/config, readOnly: true}
  - {name: tls, mountPath: /etc/warmscaler/tls, readOnly: true}
{{- end }}
