# Set the image and the archive below, and the registry in config.toml: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sweepyard
resources: [namespace.yaml, redis.yaml, worker.yaml, dashboard.yaml, scaling.yaml]
images:
  - {name: sweepyard, newName: registry.example.com/sweepyard, newTag: 0.3.0}
configMapGenerator:
  - name: sweepyard
    literals: [SWEEPYARD_ARCHIVE=s3://my-bucket/sweepyard]
  - name: worker
    files: [config.toml]
