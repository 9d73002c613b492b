# Builds the samples of the last three days. A day whose labels were late, or whose run failed or was missed, is thus
# finished by a later run. Reach further back if a label's window is longer than a day.
# The sources' `path` must be absolute or a URI, since /project holds only the definitions.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: skewless-samples
spec:
  schedule: "0 4 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: samples
              image: skewless
              command: [sh, -c]
              args:
                - >-
                  exec skewless samples /project --scene feed --state /data/state --out /data/samples
                  --memory 2GB --from "`date -u -d '3 days ago' +%F`" --to "`date -u -d yesterday +%F`"
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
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
