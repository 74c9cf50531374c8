# KEDA reads the queue's depth straight from the dashboard, so Prometheus is not needed.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: dashboard}
spec:
  secretTargetRef:
    - {parameter: token, name: sweepyard, key: DASHBOARD_TOKEN}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A worker that is scaled away hands back its unfinished trials, which are paid for again.
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: metrics-api
      metadata:
        url: http://dashboard.sweepyard.svc:8000/metrics
        format: prometheus
        valueLocation: sweepyard_demand
        targetValue: "32"  # One worker's slots.
        authMode: bearer
      authenticationRef: {name: dashboard}
