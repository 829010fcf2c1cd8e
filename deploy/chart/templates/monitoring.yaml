{{- if .Values.monitoring }}
{{- $monitors := list (list "boatswain" "boatswain-system" "http") }}
{{- if or (has "balancer" .Values.components) (has "all" .Values.components) }}
{{- $monitors = append $monitors (list "boatswain-speaker" .Values.balancerNamespace "metrics") }}
{{- end }}
{{- range $monitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ index . 0 }}
  namespace: {{ index . 1 | quote }}
  labels: {{ toJson $.Values.monitoringLabels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ index . 0 }}
  podMetricsEndpoints:
    # Some metrics have a label `namespace` of their own.
    - port: {{ index . 2 }}
      honorLabels: true
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: boatswain
  namespace: boatswain-system
  labels: {{ toJson .Values.monitoringLabels }}
spec: {{ .Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: boatswain-dashboard
  namespace: boatswain-system
  labels: {{ merge (dict "grafana_dashboard" "1") .Values.monitoringLabels | toJson }}
data:
  boatswain.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
