# Only mcengine's own pods may connect to one another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: mcengine }
spec:
  podSelector:
    matchLabels: { app: mcengine }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: mcengine }
