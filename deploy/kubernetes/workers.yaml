apiVersion: apps/v1
kind: Deployment
metadata: { name: mcengine-worker }
spec:
  replicas: 4
  selector:
    matchLabels: { app: mcengine, part: worker }
  template:
    metadata:
      labels: { app: mcengine, part: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: worker
          image: mcengine:0.1.0
          command: [dask, worker, "tls://mcengine-scheduler:8786", --interface, eth0, --nthreads, "2", --no-nanny, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 2Gi }
          volumeMounts: [{ name: keys, mountPath: /keys, readOnly: true }]
      volumes:
        - name: keys
          secret: { secretName: mcengine-keys, defaultMode: 0440 }
