# Bind this account to a role that may use the archive.
apiVersion: v1
kind: ServiceAccount
metadata: {name: worker}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      serviceAccountName: worker
      # The worker drains for 90 s, then uploads what it has and hands its trials back.
      terminationGracePeriodSeconds: 120
      initContainers:
        # A sidecar, so it starts before the worker and stops after it. It opens no port.
        - name: docker
          image: docker:28-dind
          restartPolicy: Always
          args: [dockerd, --host=unix:///run/engine/docker.sock]
          securityContext: {privileged: true}
          startupProbe:
            exec:
              command: [docker, --host=unix:///run/engine/docker.sock, info]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          resources:
            requests: {cpu: "7", memory: 24Gi, ephemeral-storage: 80Gi}
          volumeMounts:
            - {name: engine, mountPath: /run/engine}
            - {name: images, mountPath: /var/lib/docker}
      containers:
        - name: worker
          image: sweepyard
          args: [worker, -n, "8"]
          envFrom:
            - configMapRef: {name: sweepyard}
            - secretRef: {name: sweepyard-keys, optional: true}
          env:
            - {name: DOCKER_HOST, value: "unix:///run/engine/docker.sock"}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sweepyard, key: REDIS_PASSWORD}
            - {name: SWEEPYARD_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: engine, mountPath: /run/engine}
            - {name: home, mountPath: /var/lib/sweepyard}
      volumes:
        - {name: engine, emptyDir: {}}
        - {name: images, emptyDir: {}}
        - {name: home, emptyDir: {}}
