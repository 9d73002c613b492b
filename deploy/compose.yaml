# One machine, with the embedded store. Set PROJECT to your project's folder, and the two tokens. Then:
#   docker compose up                                           the service
#   BROKERS=kafka:9092 docker compose --profile kafka up        with ingest from Kafka
#   SCENE=feed docker compose run samples                       samples so far, into the volume
name: skewless

x-skewless: &skewless
  image: skewless:0.1.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  volumes:
    - ${PROJECT:?set PROJECT to the folder of your definitions}:/project:ro
    - data:/data
  stop_grace_period: 40s

services:
  service:
    <<: *skewless
    command: [serve, /project, --state, /data/state, --host, 0.0.0.0, --workers, "2"]
    environment:
      SKEWLESS_READ_TOKEN: ${SKEWLESS_READ_TOKEN:?make one with openssl rand -hex 32}
      SKEWLESS_WRITE_TOKEN: ${SKEWLESS_WRITE_TOKEN:?make one with openssl rand -hex 32}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 5m
    restart: unless-stopped

  ingest:
    <<: *skewless
    profiles: [kafka]
    command: [stream, ingest, /project, --state, /data/state, --brokers, "${BROKERS:-kafka:9092}"]
    restart: unless-stopped

  samples:
    <<: *skewless
    profiles: [jobs]
    command: [samples, /project, --scene, "${SCENE:-feed}", --state, /data/state, --out, /data/samples.parquet]

volumes:
  data:
