# Copy this for your own candidate. The component label is what the NetworkPolicies go by.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: candidate-example
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: candidate-example }
  template:
    metadata:
      labels: { app.kubernetes.io/name: candidate-example, app.kubernetes.io/component: candidate }
    spec:
      # The pod's pause container becomes its init process.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: candidate
          image: antumbra-example-candidate
          env:
            - { name: HOST, value: 0.0.0.0 }
            - { name: PORT, value: "9000" }
          ports: [{ name: http, containerPort: 9000 }]
          livenessProbe:
            httpGet: { path: /, port: http }
          readinessProbe:
            httpGet: { path: /, port: http }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { cpu: "1", memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: candidate-example
spec:
  selector: { app.kubernetes.io/name: candidate-example }
  ports: [{ name: http, port: 9000, targetPort: http }]
