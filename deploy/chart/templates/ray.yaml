{{- if not .Values.ray.address }}
{{- $idle := empty .Values.job.args }}
{{ include "downwind.service" (list . "ray-head" 6379) }}
---
{{ include "downwind.deployment" (list . "ray-head" (ternary 0 1 $idle)) }}
      containers:
        - name: head
          command:
            - python
            - -m
            - downwind.engines.ray_node
            - --block
            - --head
            - --port=6379
            - --node-ip-address=$(POD_IP)
            - --num-cpus=0
            - --object-store-memory=200000000
            - --include-dashboard=false
            - --disable-usage-stats
          {{- include "downwind.image" (list . "ray-head") | nindent 10 }}
          {{- include "downwind.probes" "tcpSocket: {port: 6379}" | nindent 10 }}
          {{- include "downwind.container" .Values.ray.head.resources | nindent 10 }}
---
{{- $head := printf "%s-ray-head:6379" .Release.Name }}
{{ include "downwind.deployment" (list . "ray-worker" (ternary 0 .Values.ray.workers $idle)) }}
      {{- include "downwind.wait" (list . "ray-worker" (list $head) .Values.ray.worker.resources) | nindent 6 }}
      containers:
        - name: worker
          command:
            - python
            - -m
            - downwind.engines.ray_node
            - --block
            - --address={{ $head }}
            - --node-ip-address=$(POD_IP)
            - --node-manager-port=6380
            - --num-cpus={{ .Values.ray.cpus }}
            - --object-store-memory=200000000
          {{- include "downwind.image" (list . "ray-worker") | nindent 10 }}
          {{- include "downwind.probes" "tcpSocket: {port: 6380}" | nindent 10 }}
          {{- include "downwind.container" .Values.ray.worker.resources | nindent 10 }}
{{- end }}
