# Bind this account to a role that may read the archive.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dashboard}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata: {name: dashboard}
spec:
  selector: {app: dashboard}
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dashboard}
spec:
  selector:
    matchLabels: {app: dashboard}
  template:
    metadata:
      labels: {app: dashboard}
    spec:
      serviceAccountName: dashboard
      imagePullSecrets: [{name: sweepyard-registry}]
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: dashboard
          image: sweepyard
          args: [serve, --host, 0.0.0.0, --port, "8000", --allow-host, dashboard.sweepyard.svc]
          envFrom:
            - configMapRef: {name: sweepyard}
          env:
            - {name: SWEEPYARD_HOME, value: /tmp/sweepyard}
            - name: SWEEPYARD_TOKEN
              valueFrom:
                secretKeyRef: {name: sweepyard, key: DASHBOARD_TOKEN}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sweepyard, key: REDIS_PASSWORD}
            - {name: SWEEPYARD_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
          readinessProbe:
            tcpSocket: {port: 8000}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
