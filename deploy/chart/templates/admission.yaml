{{- if and .Values.admissionPolicy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
# Turns a new version down while `finish-first`, with `edits: refuse`, has locked the Plan.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "usher.name" . }}-finish-first
spec:
  # The controller defers whatever gets through, so a fault here need not stop anyone's edit.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [upgrade.cattle.io], apiVersions: [v1], resources: [plans], operations: [UPDATE]}
  variables:
    - name: locks
      expression: oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'VersionLocked' && c.status == 'True')
    - name: version
      expression: object.?spec.?version.orValue('').replace('+', '-')
    - name: latest
      expression: oldObject.?status.?latestVersion.orValue('')
    - name: override
      expression: object.metadata.?annotations[?'usher.upgrade.cattle.io/override'].orValue('').trim().replace('+', '-')
    - name: unchanged
      expression: >-
        variables.version == oldObject.?spec.?version.orValue('').replace('+', '-') &&
        object.?spec.?channel.orValue('') == oldObject.?spec.?channel.orValue('')
    # Writing down the version that a channel gave changes nothing.
    - name: pinned
      expression: variables.version != '' && variables.version == variables.latest
    # A bad version can always be taken back.
    - name: reverted
      expression: variables.version != '' && variables.version == oldObject.?status.?usher.?previousVersion.orValue('')
    # What a channel will answer is not known here. The controller holds it to the annotation.
    - name: overridden
      expression: >-
        variables.version != '' ? variables.override == variables.version
        : (variables.override != '' && variables.override != variables.latest)
  validations:
    - expression: size(variables.locks) == 0 || variables.unchanged || variables.pinned || variables.reverted || variables.overridden
      messageExpression: string(variables.locks[0].message)
      message: a rollout is under way; wait for it, or set the annotation usher.upgrade.cattle.io/override to the new version
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "usher.name" . }}-finish-first
spec:
  policyName: {{ include "usher.name" . }}-finish-first
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
---
# Lets the history prove who ran a command: nobody can sign with another user's name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "usher.name" . }}-signatures
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      # Not their creation, so that a backup can be restored. What they are created with counts as only claimed.
      - {apiGroups: [upgrade.cattle.io], apiVersions: [v1], resources: [plans], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [usher-pause], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: signed
      expression: object.metadata.?annotations[?'usher.upgrade.cattle.io/by'].hasValue()
  variables:
    - name: signature
      expression: object.metadata.annotations['usher.upgrade.cattle.io/by']
    - name: before
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'usher.upgrade.cattle.io/by'].orValue('')"
    - name: parts
      expression: variables.signature.split(' ', 3)
  validations:
    # The length comes first, since an expression that costs too much is ignored.
    - expression: >-
        size(variables.signature) <= 2048 && (variables.signature == variables.before ||
        (size(variables.parts) == 3 && variables.parts[2] == request.userInfo.username))
      message: the annotation usher.upgrade.cattle.io/by names another user; usher's commands write it, so leave it out
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "usher.name" . }}-signatures
spec:
  policyName: {{ include "usher.name" . }}-signatures
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
{{- end }}
