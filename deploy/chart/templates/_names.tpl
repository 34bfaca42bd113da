{{/* The name of objects outside the release's namespace, which two installs must not share. */}}
{{- define "usher.name" -}}
usher{{ if ne .Release.Namespace "system-upgrade" }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{/* Binds the role `.kind` `.name` in `.namespace` to the controller's account. `.root` is the chart's context. */}}
{{- define "usher.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .root.Values.serviceAccount.name }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
