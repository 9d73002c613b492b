apiVersion: v1
kind: Service
metadata:
  name: skewless
spec:
  selector: {app: skewless-service}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skewless-service
spec:
  replicas: 2
  selector:
    matchLabels: {app: skewless-service}
  template:
    metadata:
      labels: {app: skewless-service}
    spec:
      terminationGracePeriodSeconds: 45
      containers:
        - name: service
          image: skewless
          args: [serve, /project, --state, /data/state, --host, 0.0.0.0, --workers, "2"]
          env:
            - {name: SKEWLESS_STORE, valueFrom: {secretKeyRef: {name: skewless, key: store}}}
            - {name: SKEWLESS_READ_TOKEN, valueFrom: {secretKeyRef: {name: skewless, key: read-token}}}
            - {name: SKEWLESS_WRITE_TOKEN, valueFrom: {secretKeyRef: {name: skewless, key: write-token}}}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:  # Serves on until the pod has left the Service's endpoints.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 3Gi}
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
