{{- if not (or .Values.secrets.encryptionKeys.name .Values.targetOnly) }}
{{- $found := lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-encryption") }}
{{- $new := randBytes 32 | replace "+" "-" | replace "/" "_" | b64enc }}
apiVersion: v1
kind: Secret
metadata: {{- include "claw.keptMetadata" (list . "encryption") | nindent 2 }}
# A render that cannot see the cluster makes a new key, which must never replace the one in use.
immutable: true
data:
  encryption-keys: {{ dig "data" "encryption-keys" $new $found | quote }}
{{- end }}
