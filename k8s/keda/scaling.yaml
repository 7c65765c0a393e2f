# Each candidate has job streams of its own: repeat the `.example` triggers for each one that you add.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: redis
spec:
  secretTargetRef: [{ parameter: password, name: antumbra, key: REDIS_PASSWORD }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keda-to-redis
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: redis }
  policyTypes: [Ingress]
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: keda } } }]
      ports: [{ port: 6379 }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ingest
spec:
  scaleTargetRef: { name: ingest }
  minReplicaCount: 2
  maxReplicaCount: 8
  triggers:
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:audit
        consumerGroup: ingest
        lagCount: "10000"
        activationLagCount: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shadow
spec:
  scaleTargetRef: { name: shadow }
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:runs.production
        consumerGroup: shadow
        lagCount: "2000"
        activationLagCount: "1"
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:jobs.shadow.example
        consumerGroup: shadow
        lagCount: "100"
        activationLagCount: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: replay
spec:
  scaleTargetRef: { name: replay }
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:jobs.replay.example
        consumerGroup: replay
        lagCount: "20"
        activationLagCount: "1"
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:jobs.sweep.example
        consumerGroup: replay
        lagCount: "100"
        activationLagCount: "1"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: scorer
spec:
  scaleTargetRef: { name: scorer }
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:runs.production
        consumerGroup: scorer
        lagCount: "2000"
        activationLagCount: "1"
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:runs.candidate
        consumerGroup: scorer
        lagCount: "2000"
        activationLagCount: "1"
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:judging.live
        consumerGroup: scorer
        lagCount: "100"
        activationLagCount: "1"
    - type: redis-streams
      authenticationRef: { name: redis }
      metadata:
        address: redis.antumbra.svc:6379
        stream: antumbra:judging.sweep
        consumerGroup: scorer
        lagCount: "100"
        activationLagCount: "1"
