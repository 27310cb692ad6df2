# Generated from manifests/chart by `make manifests`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
images:
  - name: localhost/unmoor
    newTag: 0.3.0
