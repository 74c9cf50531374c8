"""The Kubernetes backend. A network is a pod, and each sandbox on it is one of its containers."""
