{{- if or .Values.api.enabled .Values.webhooks.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "syncd.name" . }}
  labels: {{- include "syncd.labels" . | nindent 4 }}
spec:
  selector: {{- include "syncd.selector" . | nindent 4 }}
  ports:
    {{- range $port, $each := pick .Values "api" "webhooks" }}
    {{- if $each.enabled }}
    - {name: {{ $port }}, port: {{ int $each.port }}, targetPort: {{ $port }}}
    {{- end }}
    {{- end }}
{{- end }}
