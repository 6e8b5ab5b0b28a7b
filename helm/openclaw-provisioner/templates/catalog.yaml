{{- if and .Values.catalog (not .Values.targetOnly) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "claw.metadata" (list . "catalog") | nindent 2 }}
data:
  catalog.yaml: |
    {{- include "claw.catalog" . | nindent 4 }}
{{- end }}
