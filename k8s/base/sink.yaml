apiVersion: apps/v1
kind: Deployment
metadata:
  name: sink
  labels: { app.kubernetes.io/component: worker }
spec:
  # One process owns the DuckDB file, so the old pod stops before the new one starts.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: sink }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sink }
    spec:
      containers:
        - name: worker
          args: [antumbra, worker, sink, --host, 0.0.0.0, --port, "8470", --data, /data, --public-url, "http://sink.antumbra:8470"]
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          volumeMounts: [{ name: data, mountPath: /data }]
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: sink } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sink
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: sink
spec:
  selector: { app.kubernetes.io/name: sink }
  ports: [{ name: http, port: 8470, targetPort: http }]
