{{- $env := dict }}
{{- range $name, $value := .Values.env }}
{{- /* Helm reads 1000000 as a float, which would be printed as 1e+06. */}}
{{- if kindIs "float64" $value }}{{ $value = toJson $value }}{{ end }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $env $name (toString $value) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: default-controller-env
  namespace: {{ quote .Release.Namespace }}
data:
  {{- toYaml $env | nindent 2 }}
---
# The names, the selector and the volumes are system-upgrade-controller's, so that either replaces the other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: system-upgrade-controller
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: usher
spec:
  replicas: {{ .Values.replicas }}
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
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # Restarts the controller when Helm changes its variables.
        checksum/env: {{ toJson $env | sha256sum | trunc 16 | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ quote .Values.serviceAccount.name }}
      {{- range $key := list "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- if get $.Values $key }}
      {{- pick $.Values $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: system-upgrade-controller
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: ["--http-address=:{{ .Values.httpPort }}"]
          envFrom:
            - configMapRef: {name: default-controller-env}
            # The site's own values, which no install overwrites.
            - configMapRef: {name: usher-env, optional: true}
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
            - {name: http, containerPort: {{ .Values.httpPort }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          {{- $certificates := ternary (list "ssl" "pki" "ca-certificates") list .Values.hostCertificates }}
          volumeMounts:
            {{- range $certificates }}
            - {name: etc-{{ . }}, mountPath: /etc/{{ . }}, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
      volumes:
        {{- range $certificates }}
        - {name: etc-{{ . }}, hostPath: {path: /etc/{{ . }}, type: DirectoryOrCreate}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
