{{- if not (or .Values.store.postgres.existingSecret .Values.store.volume.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "syncd.name" . }}
  labels: {{- include "syncd.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- with .Values.store.volume }}
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .size }}}
  {{- end }}
{{- end }}
