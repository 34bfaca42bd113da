# It sets no `namespace`, which would also move the Roles in kube-node-lease and default. For another namespace, use the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  - rbac.yaml
  - controller.yaml
  - admission.yaml
