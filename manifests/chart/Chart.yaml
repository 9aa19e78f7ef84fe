apiVersion: v2
name: restamp
description: Rolls workloads exactly once when the ConfigMaps and Secrets they read change
type: application
version: 0.3.0
appVersion: 0.3.0
# Admission policies and webhook match conditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [configmap, secret, rollout, webhook]
annotations:
  artifacthub.io/license: Apache-2.0
