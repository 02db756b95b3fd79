{{- /* Dask and Ray run whatever code they are sent, so each part takes connections from those that need it alone. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $dask := list "job" "dask-scheduler" "dask-worker" }}
{{- $ray := list "job" "ray-head" "ray-worker" }}
{{- $readers := list "job" "dask-worker" "ray-worker" "serving" }}
{{- $rules := dict
  "dask-scheduler" (dict "from" $dask)
  "dask-worker" (dict "from" $dask)
  "ray-head" (dict "from" $ray)
  "ray-worker" (dict "from" $ray)
  "job" (dict "from" $ray "peers" (ternary list $policy.clients (empty .Values.ray.address)))
  "mlflow" (dict "from" $readers "port" 5000 "peers" $policy.clients)
  "s3" (dict "from" (append $readers "mlflow") "port" 8333 "peers" $policy.clients)
  "postgres" (dict "from" (list "mlflow") "port" 5432)
  "serving" (dict "from" (list "job") "port" 8080 "peers" $policy.servingClients)
}}
{{- range $component, $rule := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "downwind.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "downwind.labels" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/instance: {{ $.Release.Name }}}
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: {{ toJson $rule.from }}}]
        {{- range $rule.peers }}
        - {{ toJson . }}
        {{- end }}
      {{- with $rule.port }}
      ports: [{port: {{ . }}}]
      {{- end }}
{{- end }}
{{- end }}
