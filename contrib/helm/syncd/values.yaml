# docs/containers.md has an example. Each Secret that is named here must exist already.

image:
  # No image is published: push the one from `./dev image` to a registry of your own.
  repository: syncd
  # The chart's appVersion by default. A digest wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs a store in Postgres.
replicas: 1

store:
  # The store is in SQLite, on this volume, unless postgres.existingSecret is set.
  # Use block storage: SQLite is not safe on NFS.
  volume:
    size: 5Gi
    storageClass: ""
    accessMode: ReadWriteOnce
    existingClaim: ""
  postgres:
    # Holds the database's URL.
    existingSecret: ""
    key: url

# The store's encryption key, from `openssl rand -hex 32`. A store in Postgres needs it. Without it,
# a store in SQLite makes its own and keeps it on the same volume.
keyFile:
  existingSecret: ""
  key: key

pipelines:
  # By file name, a document, a list of them, or the file's text. See docs/fleet.md.
  files: {}
  # Or a ConfigMap of such files.
  existingConfigMap: ""
  # Secrets to mount, for {from_file: /etc/syncd/secrets/NAME/KEY}. They can be rotated with no restart.
  secrets: []

# The REST API, the dashboard and /metrics.
api:
  enabled: false
  port: 8443
  # Its key "tokens" has lines of NAME ROLE TOKEN.
  tokensSecret: ""
  # Of the type kubernetes.io/tls.
  tlsSecret: ""

metrics:
  # For the Prometheus Operator. It needs the API.
  serviceMonitor:
    enabled: false
    # Its key "token" holds one of the API's tokens, with the role read.
    tokenSecret: ""
    interval: 30s
    labels: {}
    # By default, the certificate must be for the Service's name, and from ca.crt in api.tlsSecret.
    tlsConfig: {}

# Plain HTTP, for an Ingress that ends TLS.
webhooks:
  enabled: false
  port: 8080

notifyUrl:
  existingSecret: ""
  key: url

probePort: 8081
# "[::]" for IPv6.
listenHost: 0.0.0.0

# More keys of the config file, from syncd(8). For example {workers: 8, log_level: debug}.
settings: {}

# The daemon takes up to 20 seconds to stop.
terminationGracePeriodSeconds: 30

# Null where the cluster chooses them, as OpenShift does.
runAsUser: 65532
runAsGroup: 65532

resources:
  requests: {cpu: 100m, memory: 256Mi}

serviceAccountName: ""
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
