{{- if .Values.prometheusOperator.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: usher
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.prometheusOperator.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: usher, app.kubernetes.io/component: controller}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: usher
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.prometheusOperator.labels }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
