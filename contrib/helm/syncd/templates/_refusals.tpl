{{/* Fails on values that would lose data or show a secret. */}}
{{- define "syncd.refusals" -}}
{{- $v := .Values -}}
{{- $shared := $v.store.postgres.existingSecret -}}
{{- if and (gt (int $v.replicas) 1) (not $shared) -}}
  {{- fail "replicas: a store in SQLite has one daemon; for more, set store.postgres.existingSecret" -}}
{{- end -}}
{{- if and $shared (not $v.keyFile.existingSecret) -}}
  {{- fail "keyFile.existingSecret: a store in Postgres needs a key that outlives the pods" -}}
{{- end -}}
{{- if and $shared $v.store.volume.existingClaim -}}
  {{- fail "store.volume.existingClaim: a store in Postgres would leave this volume unused; move the store with syncd migrate" -}}
{{- end -}}
{{- if and $v.api.enabled (not (and $v.api.tokensSecret $v.api.tlsSecret)) -}}
  {{- fail "api: needs both tokensSecret and tlsSecret" -}}
{{- end -}}
{{- if and $v.metrics.serviceMonitor.enabled (not (and $v.api.enabled $v.metrics.serviceMonitor.tokenSecret)) -}}
  {{- fail "metrics.serviceMonitor: needs api.enabled, and a tokenSecret" -}}
{{- end -}}
{{- if and $v.pipelines.files $v.pipelines.existingConfigMap -}}
  {{- fail "pipelines: give files or existingConfigMap, not both" -}}
{{- end -}}

{{- $own := list "store" "data_dir" "socket" "key_file" "pipelines" "probe_listen" "listen" "token_file" "tls_cert" "tls_key" "webhook_listen" "notify_url" -}}
{{- range $key, $_ := $v.settings -}}
  {{- if has (replace "-" "_" $key) $own -}}
    {{- fail (printf "settings.%s: the chart sets this from its other values" $key) -}}
  {{- end -}}
{{- end -}}
{{- range $v.env -}}
  {{- if and (hasPrefix "SYNCD_" .name) (has (trimPrefix "SYNCD_" .name | lower) $own) -}}
    {{- fail (printf "env: the chart sets %s from its other values" .name) -}}
  {{- end -}}
{{- end -}}

{{- range $name, $file := $v.pipelines.files -}}
  {{- $text := include "syncd.file" $file -}}
  {{- if regexMatch `\b([rs]k_(live|test)|whsec)_\w|://[^/@\s"]*:[^/@\s"]+@|\bpassword=|PRIVATE KEY` $text -}}
    {{- fail (printf "pipelines.files: %s holds a secret, which a ConfigMap would show; use from_file and pipelines.secrets" $name) -}}
  {{- end -}}
  {{- if and $shared (not $v.extraVolumeMounts) (regexMatch `\btype["']?:\s*["']?sqlite\b` $text) -}}
    {{- fail (printf "pipelines.files: %s writes to SQLite, and with a store in Postgres no volume outlives the pod" $name) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
