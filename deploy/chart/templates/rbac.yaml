{{- $name := include "usher.name" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .Values.serviceAccount.name }}
  namespace: {{ quote .Release.Namespace }}
---
{{- end }}
# No role or binding has a name that system-upgrade-controller uses. A binding's role cannot be changed,
# and the Jobs of existing Plans may rely on the rights that it gave to the account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [plans.upgrade.cattle.io]
    verbs: [get, patch]
  # Its UID is the cluster's identity, which a channel is told.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Cordons, labels and marks.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # Drains. Pods are deleted for `disableEviction`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Which nodes can be drained now.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Whether the volumes of evicted pods have detached.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  # The health of the workloads that a node had.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get, list, watch]
  # Whether an owner of any other kind has been scaled down. This shows only its count of replicas.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
{{ include "usher.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher
  namespace: {{ quote .Release.Namespace }}
rules:
  - apiGroups: [upgrade.cattle.io]
    resources: [plans]
    verbs: [get, list, watch]
  - apiGroups: [upgrade.cattle.io]
    resources: [plans/status]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # An annotation lets a pod's upgrade start. Pods are created only in a dry run, to learn why a Job makes none.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch]
  # A Plan's hash covers its Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # Policies, notifiers, the ledger and the history.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "usher.binding" (dict "root" . "kind" "Role" "name" "usher" "namespace" .Release.Namespace) }}
---
# A dead node reads as Ready for a while, but stops renewing its Lease at once.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-node-leases
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
{{ include "usher.binding" (dict "root" . "kind" "Role" "name" (print $name "-node-leases") "namespace" "kube-node-lease") }}
---
# Kubernetes keeps the Events about nodes in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-node-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "usher.binding" (dict "root" . "kind" "Role" "name" (print $name "-node-events") "namespace" "default") }}
