{{- range $component, $port := include "claw.webPorts" . | fromYaml }}
{{- $values := get $.Values $component }}
{{- if and $values.enabled (not $.Values.targetOnly) }}
{{- $it := list $ $component }}
---
apiVersion: v1
kind: Service
metadata: {{- include "claw.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "claw.labels" $it | nindent 4 }}
  ports:
    - {name: web, port: {{ $port }}, targetPort: web}
{{- with $values.ingress }}
{{- if .enabled }}
{{- $host := (urlParse $values.url).hostname | quote }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "claw.metadata" $it | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {hosts: [{{ $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-{{ $component }}, port: {name: web}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
