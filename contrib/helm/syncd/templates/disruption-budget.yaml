{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "syncd.name" . }}
  labels: {{- include "syncd.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "syncd.selector" . | nindent 6 }}
{{- end }}
