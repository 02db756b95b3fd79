{{- if not (or .Values.mlflow.url .Values.postgres.existingSecret) }}
{{ include "downwind.service" (list . "postgres" 5432) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "downwind.metadata" (list . "postgres") | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-postgres
  selector:
    matchLabels: {{- include "downwind.labels" (list . "postgres") | nindent 6 }}
  {{- include "downwind.claim" .Values.postgres | nindent 2 }}
  template:
    metadata:
      labels: {{- include "downwind.labels" (list . "postgres") | nindent 8 }}
    spec:
      {{- include "downwind.pod" (list . "postgres" 999) | nindent 6 }}
      containers:
        - name: postgres
          image: {{ .Values.postgres.image }}
          command:
            - bash
            - -ec
            - |
              if [ ! -d /data/cluster ]; then
                rm -rf /data/draft
                initdb --username=mlflow --pwfile=<(echo "$PASSWORD") --auth=scram-sha-256 --encoding=UTF8 /data/draft
                echo "host all mlflow all scram-sha-256" >> /data/draft/pg_hba.conf
                mv /data/draft /data/cluster
              fi
              chmod 700 /data/cluster
              exec postgres -D /data/cluster -h '*' -k /tmp
          env:
            - {name: PASSWORD, {{ include "downwind.secretKey" (list . "postgres-password") }}}
          lifecycle:
            preStop: {exec: {command: [pg_ctl, stop, --pgdata=/data/cluster, --mode=fast]}}
          {{- include "downwind.probes" "exec: {command: [pg_isready, --host=127.0.0.1, --username=mlflow]}" | nindent 10 }}
          {{- include "downwind.container" .Values.postgres.resources | nindent 10 }}
            - {name: data, mountPath: /data}
{{- end }}
