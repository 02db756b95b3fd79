{{- if and (not .Values.s3.bucket) (or .Values.s3.endpoint .Values.s3.existingSecret) }}
{{- fail "s3.endpoint and s3.existingSecret describe your own S3. Set s3.bucket too." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "downwind.metadata" (list . "settings") | nindent 2 }}
data: {{- include "downwind.settings" . | nindent 2 }}
---
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (printf "%s-secrets" .Release.Name)).data | default dict }}
# Generated once. It outlives the release, as the volumes that it unlocks do.
apiVersion: v1
kind: Secret
metadata: {{- include "downwind.metadata" (list . "secrets") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "s3-key" "s3-secret" "postgres-password" "ray-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) }}
  {{- end }}
