{{- if not .Values.targetOnly }}
{{- /* All of it outlives the release: the token proxy reads this database for every request of every box. */}}
{{- $it := list . "postgres" }}
{{- $name := print .Release.Name "-postgres" }}
{{- with .Values.postgres }}
{{- if eq .mode "cloudnativepg" }}
{{- $storage := dict "size" .storage }}
{{- with .storageClass }}{{ $_ := set $storage "storageClass" . }}{{ end }}
{{- $bootstrap := .cloudnativepg.spec.bootstrap | default (dict "initdb" (dict "database" "openclaw" "owner" "openclaw")) }}
{{- $spec := deepCopy (dict "storage" $storage "resources" .resources "bootstrap" $bootstrap) }}
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {{- include "claw.keptMetadata" $it | nindent 2 }}
spec: {{- mergeOverwrite $spec .cloudnativepg.spec | toYaml | nindent 2 }}
{{- else if eq .mode "standalone" }}
{{- $found := lookup "v1" "Secret" $.Release.Namespace (print $name "-app") }}
{{- $password := dig "data" "password" (randAlphaNum 32 | b64enc) $found | b64dec }}
# Named and keyed as CloudNativePG's is.
apiVersion: v1
kind: Secret
metadata: {{- include "claw.keptMetadata" (list $ "postgres-app") | nindent 2 }}
# A render that cannot see the cluster makes a new password, which must never replace the one in use.
immutable: true
data:
  password: {{ b64enc $password | quote }}
  uri: {{ printf "postgresql://openclaw:%s@%s.%s.svc:5432/openclaw" (urlquery $password) $name $.Release.Namespace | b64enc | quote }}
---
apiVersion: v1
kind: Service
metadata: {{- include "claw.keptMetadata" $it | nindent 2 }}
spec:
  selector: {{- include "claw.labels" $it | nindent 4 }}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "claw.keptMetadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "claw.labels" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "claw.labels" $it | nindent 8 }}
    spec:
      {{- include "claw.placement" $ | nindent 6 }}
      automountServiceAccountToken: false
      securityContext: {{- include "claw.podSecurity" 999 | nindent 8 }}
      containers:
        - name: postgres
          image: {{ quote .standalone.image }}
          env:
            - {name: POSTGRES_USER, value: openclaw}
            - {name: POSTGRES_PASSWORD_FILE, value: /run/openclaw/password}
            # Postgres must own its directory, which it cannot do with a volume's root.
            - {name: PGDATA, value: /var/lib/postgresql/pgdata}
          ports:
            - {name: postgres, containerPort: 5432}
          # Over TCP, because the server that initialises the database listens only on its socket.
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=openclaw]}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .resources }}
          securityContext: {{- include "claw.containerSecurity" $ | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: password, mountPath: /run/openclaw, readOnly: true}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: password, secret: {secretName: {{ $name }}-app}}
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .storage }}}
{{- end }}
{{- end }}
{{- end }}
