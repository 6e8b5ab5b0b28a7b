{{- if not .Values.targetOnly }}
{{- $it := list . "migrate" }}
{{- $script := "for attempt in $(seq 40); do clawctl db migrate && exit; sleep 3; done; exit 1" }}
apiVersion: batch/v1
kind: Job
metadata: {{- include "claw.metadata" $it | nindent 2 }}
  annotations:
    # Before an install, the chart's own Postgres does not exist. `--wait` does not deadlock: workers migrate too.
    helm.sh/hook: post-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "claw.labels" $it | nindent 8 }}
    spec:
      {{- $container := dict "command" (list "sh" "-c" $script) "resources" .Values.billing.resources }}
      {{- include "claw.pod" (list . $container "migrate") | nindent 6 }}
      restartPolicy: Never
{{- end }}
