# First: kubectl create secret generic tomcast --from-file=keys/node
apiVersion: v1
kind: Service
metadata:
  name: tomcast-peers
spec:
  clusterIP: None
  # No pod is ready until all have found each other.
  publishNotReadyAddresses: true
  selector: {app: tomcast}
  ports:
    - {name: peers, port: 7001}
---
apiVersion: v1
kind: Service
metadata:
  name: tomcast
spec:
  selector: {app: tomcast}
  ports:
    - {name: https, port: 8001}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tomcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tomcast}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tomcast
spec:
  serviceName: tomcast-peers
  replicas: 3
  # With OrderedReady, the second pod would wait for the first, which waits for the second.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tomcast}
  template:
    metadata:
      labels: {app: tomcast}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: tomcast}
      containers:
        - name: tomcast
          image: tomcast # the one that you built from deploy/Dockerfile
          args: [node]
          env:
            # Each pod finds its ID by its host name.
            - name: TOMCAST_PEERS
              value: 1=tomcast-0.tomcast-peers:7001,2=tomcast-1.tomcast-peers:7001,3=tomcast-2.tomcast-peers:7001
            - {name: TOMCAST_SECRET_FILE, value: /keys/secret}
            - {name: TOMCAST_TOKEN_FILE, value: /keys/token}
            - {name: TOMCAST_CA_FILE, value: /keys/ca.crt}
            # Every message is kept. To drop the oldest before the volume fills:
            # - {name: TOMCAST_RETAIN, value: 10GiB}
          ports:
            - {name: peers, containerPort: 7001}
            - {name: https, containerPort: 8001}
            - {name: metrics, containerPort: 9001}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart does not help a node that is waiting for a majority.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: tomcast, defaultMode: 288} # 0440, readable through fsGroup
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
