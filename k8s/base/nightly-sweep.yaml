# The Job fails unless the gate passes: exit code 1 is regressed, 2 an error, 3 undecided.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-sweep
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # Trying again until the gate passes would hide a regression.
      backoffLimit: 0
      activeDeadlineSeconds: 14400
      template:
        metadata:
          labels: { app.kubernetes.io/name: nightly-sweep }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: sweep
              image: antumbra
              args: [antumbra, sweep, --dataset, nightly, --candidate, example, --gate]
              env:
                - { name: ANTUMBRA_URL, value: "http://sink:8470" }
                - name: ANTUMBRA_API_KEY
                  valueFrom: { secretKeyRef: { name: antumbra, key: ANTUMBRA_CI_KEY } }
              resources:
                requests: { cpu: 50m, memory: 128Mi }
                limits: { cpu: "1", memory: 512Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
