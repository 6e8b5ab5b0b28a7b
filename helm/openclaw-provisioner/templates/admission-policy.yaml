{{- /*
The policy must exist whenever the worker's rights do. Helm creates it after them, so a copy covers the install: one
hook makes the copy, and another of the same name removes it. The policy proper is no hook, because an upgrade deletes
a hook before it makes it again, and it is kept on uninstall.
*/}}
{{- $name := include "claw.clusterName" . }}
{{- $copy := print $name "-install" }}
{{- range list
  (list $name (dict "helm.sh/resource-policy" "keep"))
  (list $copy (dict "helm.sh/hook" "pre-install"))
  (list $copy (dict "helm.sh/hook" "post-install,post-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"))
}}
{{- $metadata := dict "name" (first .) "annotations" (last .) "labels" (include "claw.labels" (list $ "worker") | fromYaml) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}
  matchConditions:
    - name: by-the-worker
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ $.Release.Name }}-worker'
  variables:
    - name: isNamespace
      expression: request.resource.group == '' && request.resource.resource == 'namespaces'
    - name: place
      expression: >-
        variables.isNamespace ? string((request.operation == 'DELETE' ? oldObject : object).metadata.name)
        : has(request.namespace) ? request.namespace : ''
    - name: level
      expression: >-
        variables.isNamespace ? object.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('')
        : namespaceObject.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('')
    # An adopted namespace is `baseline` for as long as its old pod, which runs as root, is needed.
    - name: mayBeBaseline
      expression: >-
        !variables.isNamespace || (request.operation == 'UPDATE'
        && oldObject.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('') != 'restricted')
  validations:
    - expression: variables.place.matches('^customer-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')
      message: the worker may write only to customer namespaces
      reason: Forbidden
    - expression: >-
        request.operation == 'DELETE' || variables.level == 'restricted'
        || (variables.level == 'baseline' && variables.mayBeBaseline)
      message: a customer namespace must enforce the restricted Pod Security level, or baseline on its way there
      reason: Forbidden
    # Early versions of the level allow more.
    - expression: >-
        request.operation == 'DELETE' || !variables.isNamespace
        || object.metadata.?labels[?'pod-security.kubernetes.io/enforce-version'].orValue('latest') == (
        request.operation == 'CREATE' ? 'latest'
        : oldObject.metadata.?labels[?'pod-security.kubernetes.io/enforce-version'].orValue('latest'))
      message: the worker may not choose the version of the Pod Security level
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ first . }}
  validationActions: [Deny]
{{- end }}
