apiVersion: v2
name: unmoor
description: Frees pods whose volumes are tied to a node that is gone, and grows the pool that can run them
type: application
version: 0.3.0
appVersion: 0.3.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [storage, autoscaling, spot]
annotations:
  artifacthub.io/license: Apache-2.0
