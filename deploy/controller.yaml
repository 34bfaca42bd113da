# Written by deploy/render.sh from the Helm chart. Change the chart, and run `make manifests`.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: default-controller-env
  namespace: "system-upgrade"
data:
  SYSTEM_UPGRADE_CONTROLLER_DEBUG: "false"
  SYSTEM_UPGRADE_CONTROLLER_LEADER_ELECT: "true"
  SYSTEM_UPGRADE_JOB_ACTIVE_DEADLINE_SECONDS: "900"
  SYSTEM_UPGRADE_JOB_BACKOFF_LIMIT: "99"
  SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY: Always
  SYSTEM_UPGRADE_JOB_PRIVILEGED: "true"
  SYSTEM_UPGRADE_JOB_TTL_SECONDS_AFTER_FINISH: "900"
  SYSTEM_UPGRADE_PLAN_POLLING_INTERVAL: 15m
---
# The names, the selector and the volumes are system-upgrade-controller's, so that either replaces the other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: system-upgrade-controller
  namespace: "system-upgrade"
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      upgrade.cattle.io/controller: system-upgrade-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: usher
        app.kubernetes.io/component: controller
        # No drain evicts a pod with this label.
        upgrade.cattle.io/controller: system-upgrade-controller
      annotations:
        # Restarts the controller when Helm changes its variables.
        checksum/env: "438190f867b7cb6d"
    spec:
      serviceAccountName: "system-upgrade"
      priorityClassName: system-cluster-critical
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            weight: 100
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/os
                operator: In
                values:
                - linux
      tolerations:
      - effect: NoSchedule
        key: node.kubernetes.io/unschedulable
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/controlplane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: node-role.kubernetes.io/etcd
        operator: Exists
      containers:
        - name: system-upgrade-controller
          image: "localhost/usher:0.1.0"
          imagePullPolicy: IfNotPresent
          args: ["--http-address=:8080"]
          envFrom:
            - configMapRef: {name: default-controller-env}
          env:
            - name: SYSTEM_UPGRADE_CONTROLLER_NAME
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['upgrade.cattle.io/controller']"}
            - name: SYSTEM_UPGRADE_CONTROLLER_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: SYSTEM_UPGRADE_CONTROLLER_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: etc-ssl, mountPath: /etc/ssl, readOnly: true}
            - {name: etc-pki, mountPath: /etc/pki, readOnly: true}
            - {name: etc-ca-certificates, mountPath: /etc/ca-certificates, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: etc-ssl, hostPath: {path: /etc/ssl, type: DirectoryOrCreate}}
        - {name: etc-pki, hostPath: {path: /etc/pki, type: DirectoryOrCreate}}
        - {name: etc-ca-certificates, hostPath: {path: /etc/ca-certificates, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
