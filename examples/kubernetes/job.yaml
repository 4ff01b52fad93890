# An agent with the door as its sidecar (Kubernetes 1.29 or later). See docs/deployment.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: returns-agent
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      securityContext: { runAsNonRoot: true, runAsUser: 10001 }
      initContainers:
        - name: door
          restartPolicy: Always
          image: worlddoor:local   # the Dockerfile's target `door`
          args: [serve, /contract/contract.toml, --world, "http://ledger:9100", --env-file, /channels/door.env]
          envFrom:
            # WORLDDOOR_DATABASE_URL, WORLDDOOR_SECRET and WORLDDOOR_CONTROL_TOKEN, for this container alone
            - secretRef: { name: worlddoor }
          volumeMounts:
            - { name: contract, mountPath: /contract, readOnly: true }
            - { name: channels, mountPath: /channels }
          startupProbe:
            exec:
              command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/health')"]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
      containers:
        - name: agent
          image: worlddoor-example:local   # the Dockerfile's target `example`
          command: [sh, -c, "set -a && . /channels/door.env && echo 'Please refund order 1043.' | python agent.py"]
          volumeMounts:
            - { name: channels, mountPath: /channels, readOnly: true }
      volumes:
        - { name: contract, configMap: { name: returns-contract } }
        - { name: channels, emptyDir: { medium: Memory } }
