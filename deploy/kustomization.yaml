# It sets no `namespace`, which would also move the Role in kube-node-lease. For another namespace, use the chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  - rbac.yaml
  - controller.yaml
  - admission.yaml
