# These need a Redis server, and two things of yours:
#   kubectl create configmap skewless-project --from-file=my-project/
#   kubectl create secret generic skewless --from-literal=store=redis://redis:6379 \
#     --from-literal=read-token=$(openssl rand -hex 32) --from-literal=write-token=$(openssl rand -hex 32)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, service.yaml, ingest.yaml, samples.yaml]
images:
  - {name: skewless, newName: skewless, newTag: 0.1.0}  # Where you pushed the image.
