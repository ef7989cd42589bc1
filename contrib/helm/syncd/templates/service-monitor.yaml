{{- $monitor := .Values.metrics.serviceMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "syncd.name" . }}
  labels: {{- merge (include "syncd.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  # contrib/alerts.yml expects job="syncd".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "syncd.selector" . | nindent 6 }}
  endpoints:
    - port: api
      scheme: https
      interval: {{ quote $monitor.interval }}
      authorization:
        credentials: {name: {{ quote $monitor.tokenSecret }}, key: token}
      tlsConfig:
        {{- if $monitor.tlsConfig }}{{ toYaml $monitor.tlsConfig | nindent 8 }}{{ else }}
        serverName: {{ include "syncd.name" . }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote .Values.api.tlsSecret }}, key: ca.crt}
        {{- end }}
      # Or the alert rules would fire once for each replica. `instance` still tells them apart.
      relabelings:
        - {action: labeldrop, regex: pod}
{{- end }}
