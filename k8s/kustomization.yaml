# `kubectl apply -k k8s`. Your own overlay builds on base/ or keda/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
