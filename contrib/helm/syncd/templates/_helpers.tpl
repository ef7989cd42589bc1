{{- define "syncd.name" -}}
{{- $name := contains "syncd" .Release.Name | ternary .Release.Name (printf "%s-syncd" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "syncd.selector" -}}
app.kubernetes.io/name: syncd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "syncd.labels" -}}
{{ include "syncd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The daemon's config file. */}}
{{- define "syncd.config" -}}
{{- $at := printf "%s:%%d" .Values.listenHost -}}
{{- $config := dict "pipelines" "/etc/syncd/pipelines" "probe_listen" (printf $at (int .Values.probePort)) -}}
{{- if .Values.keyFile.existingSecret -}}
  {{- $_ := set $config "key_file" (printf "/etc/syncd/key/%s" .Values.keyFile.key) -}}
{{- end -}}
{{- if .Values.api.enabled -}}
  {{- $_ := set $config "listen" (printf $at (int .Values.api.port)) -}}
  {{- $_ := set $config "token_file" "/etc/syncd/tokens/tokens" -}}
  {{- $_ := set $config "tls_cert" "/etc/syncd/tls/tls.crt" -}}
  {{- $_ := set $config "tls_key" "/etc/syncd/tls/tls.key" -}}
{{- end -}}
{{- if .Values.webhooks.enabled -}}
  {{- $_ := set $config "webhook_listen" (printf $at (int .Values.webhooks.port)) -}}
{{- end -}}
{{- merge $config .Values.settings | toPrettyJson -}}
{{- end -}}

{{/* The text of one of pipelines.files. JSON is YAML too, and keeps large numbers whole. */}}
{{- define "syncd.file" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toPrettyJson . }}{{ end -}}
{{- end -}}

{{/* By its folder under /etc/syncd, each Secret that is mounted. */}}
{{- define "syncd.secrets" -}}
{{- $secrets := dict -}}
{{- with .Values.keyFile.existingSecret }}{{ $_ := set $secrets "key" . }}{{ end -}}
{{- if .Values.api.enabled -}}
  {{- $_ := set $secrets "tokens" .Values.api.tokensSecret -}}
  {{- $_ := set $secrets "tls" .Values.api.tlsSecret -}}
{{- end -}}
{{- range .Values.pipelines.secrets }}{{ $_ := set $secrets (printf "secrets/%s" .) . }}{{ end -}}
{{- toJson $secrets -}}
{{- end -}}
