{{- if and .Values.serving.enabled .Values.serving.args }}
apiVersion: v1
kind: Secret
metadata: {{- include "downwind.metadata" (list . "serving") | nindent 2 }}
stringData: {{ toJson .Values.serving.env }}
---
{{ include "downwind.service" (list . "serving" 8080) }}
---
{{ include "downwind.deployment" (list . "serving" .Values.serving.replicas) }}
      containers:
        - name: serving
          command: [downwind, serve, --host=0.0.0.0, --port=8080]
          args:
            {{- range .Values.serving.args }}
            - {{ replace "$" "$$" . | toJson }}
            {{- end }}
          {{- include "downwind.image" (list . "serving") | nindent 10 }}
            - {name: REVISION, value: {{ .Values.serving.revision | quote }}}
          {{- include "downwind.probes" "httpGet: {path: /health, port: 8080}" | nindent 10 }}
          {{- include "downwind.container" .Values.serving.resources | nindent 10 }}
{{- end }}
