{{- if not .Values.dask.address }}
{{- $idle := empty .Values.job.args }}
{{ include "downwind.service" (list . "dask-scheduler" 8786) }}
---
{{ include "downwind.deployment" (list . "dask-scheduler" (ternary 0 1 $idle)) }}
      containers:
        - name: scheduler
          command: [dask, scheduler, --host=$(POD_IP), --port=8786, --no-dashboard, "--dashboard-address=:8787"]
          {{- include "downwind.image" (list . "dask-scheduler") | nindent 10 }}
          {{- include "downwind.probes" "httpGet: {path: /health, port: 8787}" | nindent 10 }}
          {{- include "downwind.container" .Values.dask.scheduler.resources | nindent 10 }}
---
{{- $scheduler := printf "%s-dask-scheduler:8786" .Release.Name }}
{{ include "downwind.deployment" (list . "dask-worker" (ternary 0 .Values.dask.workers $idle)) }}
      {{- include "downwind.wait" (list . "dask-worker" (list $scheduler) .Values.dask.worker.resources) | nindent 6 }}
      containers:
        - name: worker
          command:
            - dask
            - worker
            - tcp://{{ $scheduler }}
            - --host=$(POD_IP)
            - --nthreads={{ .Values.dask.threads }}
            - --memory-limit=$(MEMORY)
            - --no-nanny
            - --no-dashboard
            - --dashboard-address=:8787
          {{- include "downwind.image" (list . "dask-worker") | nindent 10 }}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          {{- include "downwind.probes" "httpGet: {path: /health, port: 8787}" | nindent 10 }}
          {{- include "downwind.container" .Values.dask.worker.resources | nindent 10 }}
{{- end }}
