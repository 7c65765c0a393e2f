apiVersion: v1
kind: Namespace
metadata:
  name: antumbra
  labels:
    pod-security.kubernetes.io/enforce: restricted
