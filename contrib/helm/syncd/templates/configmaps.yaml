apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "syncd.name" . }}-config
  labels: {{- include "syncd.labels" . | nindent 4 }}
data:
  syncd.json: {{ include "syncd.config" . | quote }}
{{- if not .Values.pipelines.existingConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "syncd.name" . }}-pipelines
  labels: {{- include "syncd.labels" . | nindent 4 }}
{{- $files := dict }}
{{- range $name, $file := .Values.pipelines.files }}
  {{- $_ := set $files $name (include "syncd.file" $file) }}
{{- end }}
data: {{- toYaml $files | nindent 2 }}
{{- end }}
