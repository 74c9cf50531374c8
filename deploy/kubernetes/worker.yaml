# Bind this account to a role that may use the archive.
apiVersion: v1
kind: ServiceAccount
metadata: {name: worker}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: worker}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  # To grade in a fresh container.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  # The link to each sandbox.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
  # For the volumes that a task's services share.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, delete, list]
  # To leave room for the trial that needs a second pod.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: worker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worker}
subjects: [{kind: ServiceAccount, name: worker}]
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
      imagePullSecrets: [{name: sweepyard-registry}]
      # The worker drains for 90 s, then uploads what it has and hands its trials back.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: sweepyard
          args: [worker, -n, "32"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          envFrom:
            - configMapRef: {name: sweepyard}
            - secretRef: {name: sweepyard-keys, optional: true}
          env:
            - {name: HOME, value: /tmp}
            - {name: SWEEPYARD_CONFIG, value: /etc/sweepyard/config.toml}
            - {name: DOCKER_CONFIG, value: /etc/registry}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sweepyard, key: REDIS_PASSWORD}
            - {name: SWEEPYARD_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            # This pod owns its sandboxes' pods, so the cluster deletes them with it.
            - name: SWEEPYARD_POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SWEEPYARD_POD_UID
              valueFrom:
                fieldRef: {fieldPath: metadata.uid}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/sweepyard}
            - {name: registry, mountPath: /etc/registry}
            - {name: home, mountPath: /var/lib/sweepyard}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: worker}
        - name: registry
          secret:
            secretName: sweepyard-registry
            optional: true
            items: [{key: .dockerconfigjson, path: config.json}]
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
