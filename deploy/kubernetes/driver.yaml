apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: mcengine-results }
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
---
# A restarted driver runs the same command, and so resumes.
apiVersion: batch/v1
kind: Job
metadata: { name: mcengine-driver }
spec:
  backoffLimit: 10
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: { app: mcengine, part: driver }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: driver
          image: mcengine:0.1.0
          command: [mcengine, run, /experiments/compare_techniques.toml, --store, /results/compare_techniques.zarr, --scheduler, "tls://mcengine-scheduler:8786"]
          resources:
            requests: { cpu: "1", memory: 2Gi }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: experiments, mountPath: /experiments, readOnly: true }
            - { name: results, mountPath: /results }
      volumes:
        - name: keys
          secret: { secretName: mcengine-keys, defaultMode: 0440 }
        - name: experiments
          configMap: { name: mcengine-experiments }
        - name: results
          persistentVolumeClaim: { claimName: mcengine-results }
