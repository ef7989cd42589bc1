{{- include "syncd.refusals" . -}}
{{- $name := include "syncd.name" . -}}
{{- $secrets := include "syncd.secrets" . | fromJson -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "syncd.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  # A new daemon migrates the store, which an old one must no longer be using.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "syncd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "syncd.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # New settings take a restart. New pipelines do not.
        checksum/config: {{ include "syncd.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with pick .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- range $key, $value := . }}{{ if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}{{ end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int . }}
        {{- end }}
        {{- with .Values.runAsGroup }}
        runAsGroup: {{ int . }}
        fsGroup: {{ int . }}
        {{- end }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: syncd
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args: [serve, --config, /etc/syncd/config/syncd.json]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            # For syncctl too. Not every kind of volume can hold a socket.
            - {name: SYNCD_SOCKET, value: /tmp/syncd.sock}
            {{- range $variable, $secret := dict "SYNCD_STORE" .Values.store.postgres "SYNCD_NOTIFY_URL" .Values.notifyUrl }}
            {{- if $secret.existingSecret }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret.existingSecret }}, key: {{ quote $secret.key }}}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: probes, containerPort: {{ int .Values.probePort }}}
            {{- range $port, $each := pick .Values "api" "webhooks" }}
            {{- if $each.enabled }}
            - {name: {{ $port }}, containerPort: {{ int $each.port }}}
            {{- end }}
            {{- end }}
          # The daemon listens only once it has migrated the store.
          startupProbe:
            httpGet: {path: /health, port: probes}
            periodSeconds: 2
            failureThreshold: 450
          livenessProbe:
            httpGet: {path: /health, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          # It answers within 5 seconds, even if the store hangs.
          readinessProbe:
            httpGet: {path: /ready, port: probes}
            timeoutSeconds: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/syncd}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/syncd/config, readOnly: true}
            - {name: pipelines, mountPath: /etc/syncd/pipelines, readOnly: true}
            {{- range $folder, $_ := $secrets }}
            - {name: secret-{{ sha256sum $folder | trunc 8 }}, mountPath: /etc/syncd/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: data
          {{- if .Values.store.postgres.existingSecret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ .Values.store.volume.existingClaim | default $name | quote }}}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ $name }}-config}}
        - name: pipelines
          configMap: {name: {{ .Values.pipelines.existingConfigMap | default (printf "%s-pipelines" $name) | quote }}}
        {{- range $folder, $secret := $secrets }}
        - name: secret-{{ sha256sum $folder | trunc 8 }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
