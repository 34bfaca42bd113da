{{- $inline := 0 }}
{{- range $name, $policy := .Values.policies }}
{{- if $policy }}
{{- $module := $policy.module | default "" | trim }}
{{- $isInline := not (or (empty $module) (hasPrefix "oci://" $module)) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    {{- ternary (omit $policy "module") $policy $isInline | toYaml | nindent 4 }}
{{- if $isInline }}
{{- if regexMatch "[:.@]" $module }}
  {{- fail (printf "policies.%s.module is neither base64 nor a reference that begins with oci://" $name) }}
{{- end }}
{{- /* Every gzip file begins alike. Helm compresses any other to about half. */}}
{{- $isPacked := hasPrefix "H4sI" $module }}
{{- $inline = add $inline (div (mul (len $module) (ternary 100 52 $isPacked)) 100) }}
binaryData:
  policy.wasm{{ if $isPacked }}.gz{{ end }}: {{ nospace $module | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- /* A release holds each module twice, in a Secret of 1 MiB. `helm template` makes none, and its lookups find nothing. */}}
{{- if and (gt $inline 508000) (lookup "v1" "Secret" .Release.Namespace "") }}
  {{- fail "the modules under policies do not fit in Helm's release Secret: publish them with `usher policy push`, and write module: oci://..." }}
{{- end }}
