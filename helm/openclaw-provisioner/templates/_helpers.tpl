{{/* Cluster-wide objects carry the namespace, so that releases of one name cannot collide. */}}
{{- define "claw.clusterName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}-worker
{{- end }}

{{- define "claw.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Takes the root and a component, as do the templates below. */}}
{{- define "claw.labels" -}}
{{ include "claw.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "claw.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "claw.labels" . | nindent 2 }}
{{- end }}

{{- define "claw.keptMetadata" -}}
{{ include "claw.metadata" . }}
annotations:
  helm.sh/resource-policy: keep
{{- end }}

{{/* Takes a user's number. */}}
{{- define "claw.podSecurity" -}}
runAsNonRoot: true
runAsUser: {{ . }}
runAsGroup: {{ . }}
fsGroup: {{ . }}
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "claw.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "claw.placement" -}}
enableServiceLinks: false
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "claw.catalog" -}}
{{ tpl (toYaml .Values.catalog) . }}
{{- end }}

{{/* The secrets that a component may see, by the variable that names their file. */}}
{{- define "claw.secretFiles" -}}
{{- $ := first . }}
{{- $component := last . }}
{{- $given := $.Values.secrets }}
{{- $needed := list "tokenProxyKey" }}
{{- if $.Values.billing.enabled }}{{ $needed = concat $needed (list "stripeApiKey" "stripeWebhookSecrets") }}{{ end }}
{{- if $.Values.bridge.enabled }}{{ $needed = append $needed "redisUrl" }}{{ end }}
{{- if eq $.Values.postgres.mode "external" }}{{ $needed = append $needed "databaseUrl" }}{{ end }}
{{- range $needed }}
{{- $_ := required (printf "set secrets.%s.name" .) (get $given .).name }}
{{- end }}
{{- if eq $.Values.postgres.mode "external" }}
DATABASE_URL_FILE: {{ toJson $given.databaseUrl }}
{{- else if $given.databaseUrl.name }}
{{- fail "secrets.databaseUrl is only for postgres.mode=external; unset one" }}
{{- else }}
DATABASE_URL_FILE: {name: {{ $.Release.Name }}-postgres-app, key: uri}
{{- end }}
{{- if has $component (list "worker" "bridge") }}
{{- if $given.encryptionKeys.name }}
CLAW_ENCRYPTION_KEYS_FILE: {{ toJson $given.encryptionKeys }}
{{- else }}
CLAW_ENCRYPTION_KEYS_FILE: {name: {{ $.Release.Name }}-encryption, key: encryption-keys}
{{- end }}
{{- end }}
{{- if eq $component "worker" }}
CLAW_TOKEN_PROXY_KEY_FILE: {{ toJson $given.tokenProxyKey }}
CLAW_STRIPE_API_KEY_FILE: {{ toJson $given.stripeApiKey }}
CLAW_SMTP_URL_FILE: {{ toJson $given.smtpUrl }}
CLAW_OPS_WEBHOOK_URL_FILE: {{ toJson $given.opsWebhookUrl }}
{{- else if eq $component "billing" }}
CLAW_STRIPE_WEBHOOK_SECRETS_FILE: {{ toJson $given.stripeWebhookSecrets }}
{{- else if eq $component "bridge" }}
CLAW_REDIS_URL_FILE: {{ toJson $given.redisUrl }}
{{- end }}
{{- if ne $component "migrate" }}
TEMPORAL_TLS_SERVER_CA_CERT_PATH: {{ toJson $.Values.temporal.tls.ca }}
{{- with $.Values.temporal.tls.clientCertificateSecret }}
TEMPORAL_TLS_CLIENT_CERT_PATH: {name: {{ quote . }}, key: tls.crt}
TEMPORAL_TLS_CLIENT_KEY_PATH: {name: {{ quote . }}, key: tls.key}
{{- end }}
{{- end }}
{{- end }}

{{- define "claw.settings" -}}
CLAW_HTTP_HOST: 0.0.0.0
CLAW_TOKEN_PROXY_URL: {{ quote .Values.tokenProxyUrl }}
{{- with .Values.temporal }}
TEMPORAL_ADDRESS: {{ required "set temporal.address" .address | quote }}
TEMPORAL_NAMESPACE: {{ quote .namespace }}
{{- if or .tls.enabled .tls.serverName .tls.ca.name .tls.clientCertificateSecret .apiKey.name }}
TEMPORAL_TLS: "true"
{{- end }}
{{- with .tls.serverName }}
TEMPORAL_TLS_SERVER_NAME: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The spec of a pod that runs our image. Takes the root, the container's own fields and the component. */}}
{{- define "claw.pod" -}}
{{- $ := first . }}
{{- $component := last . }}
{{- $worker := eq $component "worker" }}
{{- $catalog := and $worker $.Values.catalog }}
{{- $targets := and $worker $.Values.secrets.targetCredentials.name }}
{{- $registry := required "set registry" $.Values.registry }}
{{- $files := dict }}
{{- range $variable, $secret := include "claw.secretFiles" . | fromYaml }}
{{- if $secret.name }}{{ $_ := set $files $variable $secret }}{{ end }}
{{- end -}}
{{ include "claw.placement" $ }}
automountServiceAccountToken: {{ $worker }}
{{- if $worker }}
serviceAccountName: {{ $.Release.Name }}-worker
{{- end }}
securityContext: {{- include "claw.podSecurity" 10001 | nindent 2 }}
containers:
  - name: {{ $component }}
    {{- with $.Values.image }}
    image: "{{ .repository | default (print $registry "/openclaw-provisioner") }}:{{ .tag | default $.Chart.AppVersion }}"
    imagePullPolicy: {{ .pullPolicy }}
    {{- end }}
    {{- index . 1 | toYaml | nindent 4 }}
    securityContext: {{- include "claw.containerSecurity" $ | nindent 6 }}
    terminationMessagePolicy: FallbackToLogsOnError
    env:
      {{- range $name, $value := mergeOverwrite (include "claw.settings" $ | fromYaml) $.Values.extraEnv }}
      - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
      {{- end }}
      {{- range $variable, $_ := $files }}
      - {name: {{ $variable }}, value: /run/openclaw/{{ $variable }}}
      {{- end }}
      {{- if $catalog }}
      - {name: CLAW_CATALOG, value: /etc/openclaw/catalog.yaml}
      {{- end }}
      {{- if $targets }}
      - {name: CLAW_TARGET_CREDENTIALS, value: /run/openclaw-targets}
      {{- end }}
      {{- if and $.Values.temporal.apiKey.name (ne $component "migrate") }}
      # Temporal's SDK cannot read this one from a file.
      - {name: TEMPORAL_API_KEY, valueFrom: {secretKeyRef: {{ toJson $.Values.temporal.apiKey }}}}
      {{- end }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      - {name: secrets, mountPath: /run/openclaw, readOnly: true}
      {{- if $targets }}
      - {name: targets, mountPath: /run/openclaw-targets, readOnly: true}
      {{- end }}
      {{- if $catalog }}
      - {name: catalog, mountPath: /etc/openclaw, readOnly: true}
      {{- end }}
      {{- range $.Values.extraVolumeMounts }}
      - {{ toJson . }}
      {{- end }}
volumes:
  - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
  - name: secrets
    projected:
      defaultMode: 288 # 0440
      sources:
        {{- range $variable, $secret := $files }}
        - secret: {name: {{ quote $secret.name }}, items: [{key: {{ quote $secret.key }}, path: {{ $variable }}}]}
        {{- end }}
  {{- if $targets }}
  # With no `items`, the kubelet brings a new key to the running pod.
  - {name: targets, secret: {secretName: {{ quote $targets }}, defaultMode: 288}}
  {{- end }}
  {{- if $catalog }}
  - {name: catalog, configMap: {name: {{ $.Release.Name }}-catalog}}
  {{- end }}
  {{- range $.Values.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "claw.server" -}}
ports:
  - {name: http, containerPort: {{ .Values.extraEnv.CLAW_HTTP_PORT | default 8080 }}}
startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90}
livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
{{- end }}
