{{- if not .Values.mlflow.url }}
{{- $name := printf "%s-mlflow" .Release.Name }}
{{ include "downwind.service" (list . "mlflow" 5000) }}
---
{{ include "downwind.deployment" (list . "mlflow" 1) }}
      {{- if not .Values.postgres.existingSecret }}
      {{- $database := list (printf "%s-postgres:5432" .Release.Name) }}
      {{- include "downwind.wait" (list . "mlflow" $database .Values.mlflow.resources) | nindent 6 }}
      {{- end }}
      containers:
        - name: mlflow
          command:
            - mlflow
            - server
            - --host=0.0.0.0
            - --port=5000
            - --workers={{ .Values.mlflow.workers }}
            - --artifacts-destination=s3://{{ include "downwind.bucket" . }}/mlflow
            - --allowed-hosts={{ $name }}:5000,{{ $name }}.{{ .Release.Namespace }}:5000,{{ $name }}.{{ .Release.Namespace }}.svc:5000,localhost:*,127.0.0.1:*
          {{- include "downwind.image" (list . "mlflow") | nindent 10 }}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            {{- with .Values.postgres.existingSecret }}
            - {name: MLFLOW_BACKEND_STORE_URI, valueFrom: {secretKeyRef: {name: {{ . }}, key: url}}}
            {{- else }}
            - {name: MLFLOW_BACKEND_STORE_URI, value: "postgresql+psycopg2://mlflow@{{ .Release.Name }}-postgres/postgres"}
            - {name: PGPASSWORD, {{ include "downwind.secretKey" (list . "postgres-password") }}}
            {{- end }}
          {{- include "downwind.probes" "httpGet: {path: /health, port: 5000}" | nindent 10 }}
          {{- include "downwind.container" .Values.mlflow.resources | nindent 10 }}
{{- end }}
