# The workers that may have any number of copies. every-worker.yaml holds the rest of each.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
  labels: { app.kubernetes.io/component: worker }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: ingest }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ingest }
    spec:
      containers:
        - name: worker
          args: [antumbra, worker, ingest, --host, 0.0.0.0, --port, "8470"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
          # Keeps accepting until the Service has stopped sending to this pod.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  selector: { app.kubernetes.io/name: ingest }
  ports: [{ name: http, port: 8471, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingest
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ingest }
---
# An attempt's gateway lives in one process, so shadow and replay give candidates their pod, not a Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadow
  labels: { app.kubernetes.io/component: worker }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: shadow }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shadow }
    spec:
      containers:
        - name: worker
          args: [antumbra, worker, shadow, --host, 0.0.0.0, --port, "8470", --public-url, "http://$(POD_IP):8470"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: replay
  labels: { app.kubernetes.io/component: worker }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: replay }
  template:
    metadata:
      labels: { app.kubernetes.io/name: replay }
    spec:
      containers:
        - name: worker
          args: [antumbra, worker, replay, --host, 0.0.0.0, --port, "8470", --public-url, "http://$(POD_IP):8470"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorer
  labels: { app.kubernetes.io/component: worker }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: scorer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: scorer }
    spec:
      containers:
        - name: worker
          args: [antumbra, worker, scorer, --host, 0.0.0.0, --port, "8470"]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
