{{- if and .Values.billing.enabled (not .Values.targetOnly) }}
{{- $it := list . "billing" }}
apiVersion: v1
kind: Service
metadata: {{- include "claw.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "claw.labels" $it | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- with .Values.billing.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "claw.metadata" $it | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "set billing.ingress.host" .host | quote }}
      http:
        paths:
          # The same port serves /metrics, which stays inside.
          - path: /webhooks/stripe
            pathType: Exact
            backend:
              service: {name: {{ $.Release.Name }}-billing, port: {name: http}}
{{- end }}
{{- end }}
{{- end }}
