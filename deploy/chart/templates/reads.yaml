{{- $found := dict }}
{{- range $name, $policy := .Values.policies }}
{{- if $policy }}
{{- /* A stock policy is granted what its config names; a site's module only what `reads` lists. */}}
{{- $sources := list $policy.reads (ternary $policy.config nil (hasKey $policy "stock")) }}
{{- include "usher.findReads" (dict "policy" $name "value" $sources "found" $found "plurals" $.Values.rbac.plurals) }}
{{- end }}
{{- end }}
{{- $name := print (include "usher.name" .) "-reads" }}
{{- range $namespace, $resources := $found }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules:
  {{- range keys $resources | sortAlpha }}
  - apiGroups: [{{ splitList "/" . | first | quote }}]
    resources: [{{ splitList "/" . | last | quote }}]
    verbs: [get, list, watch]
  {{- end }}
---
{{ include "usher.binding" (dict "root" $ "kind" $kind "name" $name "namespace" $namespace) }}
{{- end }}
