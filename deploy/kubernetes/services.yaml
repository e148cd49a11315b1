# One Service for each executor. Its address is stable across pod restarts, so the proxy
# never treats a restarting executor as removed.
apiVersion: v1
kind: Service
metadata: {name: belay-0}
spec:
  selector: {statefulset.kubernetes.io/pod-name: belay-0}
  ports: [{port: 50051, targetPort: grpc}]
---
apiVersion: v1
kind: Service
metadata: {name: belay-1}
spec:
  selector: {statefulset.kubernetes.io/pod-name: belay-1}
  ports: [{port: 50051, targetPort: grpc}]
---
apiVersion: v1
kind: Service
metadata: {name: belay-2}
spec:
  selector: {statefulset.kubernetes.io/pod-name: belay-2}
  ports: [{port: 50051, targetPort: grpc}]
