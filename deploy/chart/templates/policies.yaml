{{- range $name, $policy := .Values.policies }}
{{- if $policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    {{- omit $policy "module" | toYaml | nindent 4 }}
{{- with $policy.module }}
binaryData:
  {{- /* Every gzip file begins alike. */}}
  policy.wasm{{ if hasPrefix "H4sI" (trim .) }}.gz{{ end }}: {{ nospace . | quote }}
{{- end }}
{{- end }}
{{- end }}
