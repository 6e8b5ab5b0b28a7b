{{- if not (or .Values.secrets.encryptionKeys.name .Values.targetOnly) }}
{{- $found := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-encryption") }}
{{- $new := randBytes 32 | replace "+" "-" | replace "/" "_" | b64enc }}
apiVersion: v1
kind: Secret
metadata: {{- include "claw.keptMetadata" (list . "encryption") | nindent 2 }}
data:
  encryption-keys: {{ dig "data" "encryption-keys" $new $found | quote }}
{{- end }}
