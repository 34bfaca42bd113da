{{/*
Finds each map in `.value` that has an apiVersion and a kind, and records it as
`.found[namespace][group/resource]`. The namespace is empty for all of them.
*/}}
{{- define "usher.findReads" -}}
{{- $search := . }}
{{- if and (kindIs "map" .value) (hasKey .value "apiVersion") (hasKey .value "kind") }}
  {{- $namespace := .value.namespace | default "" | toString }}
  {{- $group := regexReplaceAll "/?[^/]*$" (toString .value.apiVersion) "" }}
  {{- $kind := toString .value.kind }}
  {{- $resource := get .plurals $kind | default (include "usher.plural" $kind) }}
  {{- if eq $resource "secrets" }}
    {{- fail (printf "policies.%s: Secrets cannot be granted to a policy; keep what it needs in a ConfigMap" .policy) }}
  {{- end }}
  {{- if not (regexMatch "^[a-z0-9.-]*/[a-z0-9-]+$" (print $group "/" $resource)) }}
    {{- fail (printf "policies.%s: %v %s is not a kind; write one such as apiVersion: apps/v1, kind: Deployment" .policy .value.apiVersion $kind) }}
  {{- end }}
  {{- $known := get .found $namespace | default dict }}
  {{- $_ := set .found $namespace (set $known (print $group "/" $resource) true) }}
{{- else if or (kindIs "map" .value) (kindIs "slice" .value) }}
  {{- range .value }}
    {{- include "usher.findReads" (set (omit $search "value") "value" .) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The resource of a kind, by the rules of English that nearly all follow. */}}
{{- define "usher.plural" -}}
{{- $kind := lower . }}
{{- if eq $kind "endpoints" }}{{ $kind }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $kind }}{{ $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else }}{{ $kind }}s
{{- end }}
{{- end }}
