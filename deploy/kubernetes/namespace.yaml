# No pod here is privileged. But each sandbox's sidecar needs NET_ADMIN for its firewall, and a
# build needs a user namespace, and the `baseline` standard allows neither.
apiVersion: v1
kind: Namespace
metadata:
  name: sweepyard
  labels: {pod-security.kubernetes.io/enforce: privileged}
