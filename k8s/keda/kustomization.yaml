# Scales on each consumer group's lag. Needs KEDA 2.11 or later in the namespace `keda`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: antumbra
resources: [../base, scaling.yaml]
patches:
  # Otherwise each `kubectl apply` would undo KEDA's choice.
  - target: { kind: Deployment, name: ingest }
    patch: '[{ "op": "remove", "path": "/spec/replicas" }]'
