{{/* Templates that take a list take the root context first and a component's name second. */}}

{{- define "downwind.labels" -}}
app.kubernetes.io/name: downwind
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "downwind.metadata" -}}
name: {{ (first .).Release.Name }}-{{ index . 1 }}
labels: {{- include "downwind.labels" . | nindent 2 }}
{{- end }}

{{/* Third: the port. */}}
{{- define "downwind.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "downwind.metadata" . | nindent 2 }}
spec:
  selector: {{- include "downwind.labels" . | nindent 4 }}
  ports: [{port: {{ index . 2 }}}]
{{- end }}

{{/* The start of a pod template, which meets the "restricted" Pod Security Standard. Third: the user. */}}
{{- define "downwind.pod" -}}
{{- $values := (first .).Values -}}
serviceAccountName: {{ $values.serviceAccountName | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
{{- /* So that no server is process 1, which ignores SIGTERM and would have to collect orphans. */}}
shareProcessNamespace: true
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ index . 2 }}
  runAsGroup: {{ index . 2 }}
  fsGroup: {{ index . 2 }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: tmp, emptyDir: {}}
  - {name: shm, emptyDir: {medium: Memory}}
{{- end }}

{{/* Takes the container's resources. More mounts can follow it. */}}
{{- define "downwind.container" -}}
resources: {{ toJson . }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: shm, mountPath: /dev/shm}
{{- end }}

{{/* Takes a probe's action. Liveness is lenient, because a busy worker answers late. */}}
{{- define "downwind.probes" -}}
startupProbe: { {{- . }}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 300}
readinessProbe: { {{- . }}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
livenessProbe: { {{- . }}, periodSeconds: 30, timeoutSeconds: 20, failureThreshold: 20}
{{- end }}

{{/* Takes the values of a server with a persistent volume. The claim outlives the release. */}}
{{- define "downwind.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ . }}
      {{- end }}
      resources: {requests: {storage: {{ .storage }}}}
{{- end }}

{{- define "downwind.bucket" -}}
{{ .Values.s3.bucket | default "downwind" | trimPrefix "s3://" | trimSuffix "/" }}
{{- end }}

{{- define "downwind.secretKey" -}}
valueFrom: {secretKeyRef: {name: {{ (first .).Release.Name }}-secrets, key: {{ index . 1 }}}}
{{- end }}

{{/* Downwind's image, with the way to S3 and MLflow. More variables can follow it. */}}
{{- define "downwind.image" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
image: {{ required "Set `image` to an image built from deploy/Dockerfile." $values.image | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
envFrom:
  - configMapRef: {name: {{ $root.Release.Name }}-settings}
  {{- range compact (concat (list $values.s3.existingSecret) $values.envFromSecrets) }}
  - secretRef: {name: {{ . }}}
  {{- end }}
  {{- if has (index . 1) (list "job" "serving") }}
  - secretRef: {name: {{ $root.Release.Name }}-{{ index . 1 }}}
  {{- end }}
env:
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  {{- if not $values.s3.bucket }}
  - {name: AWS_ACCESS_KEY_ID, {{ include "downwind.secretKey" (list $root "s3-key") }}}
  - {name: AWS_SECRET_ACCESS_KEY, {{ include "downwind.secretKey" (list $root "s3-secret") }}}
  {{- end }}
  {{- if and (not $values.ray.address) (has (index . 1) (list "job" "ray-head" "ray-worker")) }}
  - {name: RAY_worker_niceness, value: "0"}
  - {name: RAY_AUTH_MODE, value: token}
  - {name: RAY_AUTH_TOKEN, {{ include "downwind.secretKey" (list $root "ray-token") }}}
  {{- end }}
{{- end }}

{{/* A container that waits until servers take connections. Third: a list of HOST:PORT. Fourth: its resources. */}}
{{- define "downwind.wait" -}}
initContainers:
  - name: wait
    image: {{ (first .).Values.image | quote }}
    imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
    command:
      - bash
      - -c
      - |
        for server; do
          echo "Waiting for $server"
          until timeout 3 bash -c ": < /dev/tcp/${server/://}" 2> /dev/null; do
            (( SECONDS < 900 )) || { echo "$server did not answer for 15 minutes."; exit 1; }
            sleep 1
          done
        done
      - wait
    args: {{ toJson (index . 2) }}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- include "downwind.container" (index . 3) | nindent 4 }}
{{- end }}

{{/* A Deployment of Downwind's image, up to its containers. Third: the replicas. */}}
{{- define "downwind.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "downwind.metadata" . | nindent 2 }}
spec:
  replicas: {{ index . 2 }}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "downwind.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "downwind.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "downwind.settings" (first .) | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 5
      {{- include "downwind.pod" (list (first .) "" 10001) | nindent 6 }}
{{- end }}

{{- define "downwind.settings" -}}
MLFLOW_TRACKING_URI: {{ .Values.mlflow.url | default (printf "http://%s-mlflow:5000" .Release.Name) | quote }}
{{- if not (hasKey .Values.env "DOWNWIND_OUTAGE_SECONDS") }}
DOWNWIND_OUTAGE_SECONDS: "300"
{{- end }}
AWS_DEFAULT_REGION: {{ .Values.s3.region | quote }}
{{- if not .Values.s3.bucket }}
AWS_ENDPOINT_URL: http://{{ .Release.Name }}-s3:8333
AWS_EC2_METADATA_DISABLED: "true"
{{- else if .Values.s3.endpoint }}
AWS_ENDPOINT_URL: {{ .Values.s3.endpoint | quote }}
{{- end }}
{{- range $name, $value := .Values.env }}
{{ $name }}: {{ $value | toString | quote }}
{{- end }}
{{- end }}
