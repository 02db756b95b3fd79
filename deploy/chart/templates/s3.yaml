{{- if not .Values.s3.bucket }}
{{ include "downwind.service" (list . "s3" 8333) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "downwind.metadata" (list . "s3") | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-s3
  selector:
    matchLabels: {{- include "downwind.labels" (list . "s3") | nindent 6 }}
  {{- include "downwind.claim" .Values.s3 | nindent 2 }}
  template:
    metadata:
      labels: {{- include "downwind.labels" (list . "s3") | nindent 8 }}
    spec:
      {{- include "downwind.pod" (list . "s3" 1000) | nindent 6 }}
      containers:
        - name: s3
          image: {{ .Values.s3.image }}
          # Only the S3 gateway asks for credentials, so the other parts listen on loopback.
          command:
            - weed
            - -logtostderr
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=256
            - -volume.max=0
            - -volume.preStopSeconds=1
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            - {name: AWS_ACCESS_KEY_ID, {{ include "downwind.secretKey" (list . "s3-key") }}}
            - {name: AWS_SECRET_ACCESS_KEY, {{ include "downwind.secretKey" (list . "s3-secret") }}}
          {{- include "downwind.probes" "httpGet: {path: /healthz, port: 8333}" | nindent 10 }}
          {{- include "downwind.container" .Values.s3.resources | nindent 10 }}
            - {name: data, mountPath: /data}
{{- end }}
