{{- if .Values.job.args }}
{{- $scheduler := printf "%s-dask-scheduler:8786" .Release.Name }}
{{- $head := printf "%s-ray-head:6379" .Release.Name }}
{{- $bundled := list
  (ternary (printf "%s-s3:8333" .Release.Name) "" (empty .Values.s3.bucket))
  (ternary (printf "%s-mlflow:5000" .Release.Name) "" (empty .Values.mlflow.url))
  (ternary $scheduler "" (empty .Values.dask.address))
  (ternary $head "" (empty .Values.ray.address))
}}
apiVersion: v1
kind: Secret
metadata: {{- include "downwind.metadata" (list . "job") | nindent 2 }}
stringData: {{ toJson .Values.job.env }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "downwind.metadata" (list . "job") | nindent 2 }}
spec:
  # A study that fails is not repeated. One whose pod is evicted or preempted is, and resumes.
  backoffLimit: 0
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      labels: {{- include "downwind.labels" (list . "job") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "downwind.pod" (list . "job" 10001) | nindent 6 }}
      {{- include "downwind.wait" (list . "job" (compact $bundled) .Values.job.resources) | nindent 6 }}
      containers:
        - name: study
          command: [downwind]
          args:
            {{- range .Values.job.args }}
            - {{ replace "$" "$$" . | toJson }}
            {{- end }}
            - --dask={{ .Values.dask.address | default (printf "tcp://%s" $scheduler) }}
            - --ray={{ .Values.ray.address | default $head }}
          {{- include "downwind.image" (list . "job") | nindent 10 }}
          {{- include "downwind.container" .Values.job.resources | nindent 10 }}
{{- end }}
