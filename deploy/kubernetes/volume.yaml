# Every pod shares the state folder, so the storage class needs working flock, as NFSv4 has.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skewless-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
