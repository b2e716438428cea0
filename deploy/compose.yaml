# See docs/clusters.md. No port is published, and the network has no way out.
name: mcengine

x-common: &common
  image: mcengine:0.1.0
  user: "${OWNER:?set OWNER to $$(id -u), the owner of the keys}"
  init: true

services:
  scheduler:
    <<: *common
    command: [dask, scheduler, --protocol, tls, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    volumes: ["./keys:/keys:ro"]
  worker:
    <<: *common
    command: [dask, worker, "tls://scheduler:8786", --interface, eth0, --nthreads, "1", --no-nanny, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    volumes: ["./keys:/keys:ro"]
    depends_on: [scheduler]
    restart: on-failure
    deploy: { replicas: 2 }
  driver:
    <<: *common
    command: [mcengine, run, /experiments/compare_techniques.toml, --store, /results/compare_techniques.zarr, --scheduler, "tls://scheduler:8786"]
    volumes: ["./keys:/keys:ro", "../experiments:/experiments:ro", "../results:/results"]
    depends_on: [scheduler, worker]

networks:
  default:
    internal: true
