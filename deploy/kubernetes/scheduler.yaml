apiVersion: apps/v1
kind: Deployment
metadata: { name: mcengine-scheduler }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: mcengine, part: scheduler }
  template:
    metadata:
      labels: { app: mcengine, part: scheduler }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: scheduler
          image: mcengine:0.1.0
          command: [dask, scheduler, --protocol, tls, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          ports: [{ containerPort: 8786 }]
          resources:
            requests: { cpu: "1", memory: 2Gi }
          volumeMounts: [{ name: keys, mountPath: /keys, readOnly: true }]
      volumes:
        - name: keys
          secret: { secretName: mcengine-keys, defaultMode: 0440 }
---
apiVersion: v1
kind: Service
metadata: { name: mcengine-scheduler }
spec:
  selector: { app: mcengine, part: scheduler }
  ports: [{ port: 8786, targetPort: 8786 }]
