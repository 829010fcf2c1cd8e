# The components hosts and approver. In an overlay, put your image in place of `boatswain`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - boatswain.yaml
