# A pod with a shell and the volume of one stopped node, for restore and recover.
# See "Restore and recover on Kubernetes" in docs/operations.md.
apiVersion: v1
kind: Pod
metadata:
  name: tomcast-maintenance
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: maintenance
      image: tomcast-maintenance # the maintenance target of deploy/Dockerfile
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data-tomcast-0} # the node to work on
