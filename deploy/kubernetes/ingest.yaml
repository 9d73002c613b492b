apiVersion: apps/v1
kind: Deployment
metadata:
  name: skewless-ingest
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: skewless-ingest}
  template:
    metadata:
      labels: {app: skewless-ingest}
    spec:
      containers:
        - name: ingest
          image: skewless
          args: [stream, ingest, /project, --state, /data/state, --brokers, "kafka:9092"]
          env:
            - {name: SKEWLESS_STORE, valueFrom: {secretKeyRef: {name: skewless, key: store}}}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: project, mountPath: /project, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: project, configMap: {name: skewless-project}}
        - {name: data, persistentVolumeClaim: {claimName: skewless-data}}
        - {name: tmp, emptyDir: {}}
