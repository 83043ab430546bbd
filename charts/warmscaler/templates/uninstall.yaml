{{- if not .Values.dryRun }}
{{- $name := include "warmscaler.name" . -}}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
# The Job runs under warmscaler's account, to which its IAM role is tied. The
# right to stop the Deployment exists only while it runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ $name }}], verbs: [get, update]}
---
{{ include "warmscaler.binding" (list (print $name "-uninstall") .Release.Namespace .) }}
  annotations: {{ toJson $hook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warmscaler.labels" . | nindent 4 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/component" "uninstall") (include "warmscaler.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "warmscaler.podSettings" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: uninstall
          {{- include "warmscaler.containerSettings" . | nindent 10 }}
          args:
            - uninstall
            - --stop-deployment={{ .Release.Namespace }}/{{ $name }}
            {{- include "warmscaler.sharedArgs" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/warmscaler/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}-config}
{{- end }}
