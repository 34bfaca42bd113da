image:
  # Where the image is. `make dist IMAGE=...` writes its repository here.
  repository: localhost/usher
  # The chart's appVersion if empty.
  tag: ""
  # `Always`, `IfNotPresent` or `Never`.
  pullPolicy: IfNotPresent
  # The names of Secrets with a login for the registry.
  pullSecrets: []

# Policies by name. Each is the content of a policy.yaml, and the chart grants the rights for what it reads.
# A site's own `module` is an oci:// reference, or base64 of the .wasm or .wasm.gz file. Helm keeps a release in one
# Secret of 1 MiB, which has room for about five such files. Install more with `usher policy install`.
#
#   calm: {stock: settle, config: {for: 5m}}
#   in-turn: {stock: one-at-a-time}
policies: {}

# The controller's variables, such as its own settings or `HTTPS_PROXY`. One that is set to null is left out.
env:
  SYSTEM_UPGRADE_CONTROLLER_DEBUG: "false"
  SYSTEM_UPGRADE_CONTROLLER_LEADER_ELECT: "true"
  SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS: "900"
  # A script that reboots its node loses its pod each time, and relies on the Job starting another.
  SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT: "99"
  SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY: Always
  SYSTEM_UPGRADE_JOB_PRIVILEGED: "true"
  SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH: "900"
  SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL: 15m

serviceAccount:
  # Plans name this account for their Jobs too.
  name: system-upgrade
  # Whether the chart creates the account.
  create: true

rbac:
  # The resource of each kind that a policy reads, where it is not the kind's regular plural: `{Mouse: mice}`.
  plurals: {}
  # More rules for the ClusterRole, for policies that are installed by other means.
  extraRules: []

# Lets `finish-first` refuse a new version, and the history prove who ran a command.
# It is left out on a cluster older than Kubernetes 1.30.
admissionPolicy: true

# Trust the node's certificate authorities, beside the image's, for channels, registries and Prometheus.
# With `false`, nothing is mounted from the node.
hostCertificates: true

prometheusOperator:
  # Add a PodMonitor, and the alert rules as a PrometheusRule.
  enabled: false
  # Labels for both, by which your Prometheus selects them.
  labels: {}

replicas: 1
# The port for health, readiness and metrics.
httpPort: 8080
priorityClassName: system-cluster-critical
podAnnotations: {}
podLabels: {}
# The request covers 1,000 nodes. The limit has room for 5,000 with a policy that is granted `pods`, and for the two processes
# that may compile custom modules at once. An OOM kill of one of those would end the controller too.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 768Mi}
nodeSelector: {}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/os, operator: In, values: [linux]}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
tolerations:
  # Only usher lifts its cordon, so it must be able to start on a cordoned node.
  - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/controlplane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  - {key: node-role.kubernetes.io/etcd, operator: Exists}
