# PostgreSQL, Redis, the daemon, a worker, and the pages behind a TLS proxy. docs/deployment.md says how to start it.
name: monitor

x-logging: &logging
  driver: json-file
  options: { max-size: 20m, max-file: "5" }

x-monitor: &monitor
  logging: *logging
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes: ["home:/var/lib/monitor", "encoders:/var/cache/monitor:ro"]
  networks: [private]
  environment: &environment
    MONITOR_DATABASE_URL: postgresql://monitor:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/monitor
    MONITOR_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    MONITOR_HEARTBEAT_FILE: /tmp/heartbeat
    MONITOR_PUBLIC_URL: ${SITE:+https://$SITE}
    HF_HOME: /var/cache/monitor
    HF_HUB_OFFLINE: "1"

x-service: &service
  <<: *monitor
  restart: unless-stopped
  stop_grace_period: 2m
  depends_on: &dependencies
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
  healthcheck:
    test: ["CMD-SHELL", 'find "$$MONITOR_HEARTBEAT_FILE" -mmin -5 | grep -q .']
    interval: 30s
    start_period: 1m

x-worker: &worker
  <<: *service
  depends_on:
    <<: *dependencies
    # Not required: without the encoders, a worker still scores with the shipped models.
    fetch-models: { condition: service_completed_successfully, required: false }

services:
  postgres:
    image: postgres:17
    logging: *logging
    shm_size: 256mb  # Docker's 64 MB is too little for parallel queries
    restart: unless-stopped
    # Terse errors keep the contents of a refused row out of the server's log.
    command: ["postgres", "-c", "log_error_verbosity=terse"]
    environment:
      POSTGRES_USER: monitor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [private]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "monitor"]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    logging: *logging
    restart: unless-stopped
    user: redis
    # It holds nothing worth keeping, so it has no volume.
    command: ["sh", "-c", 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [private]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12

  migrate:
    <<: *monitor
    command: ["db", "upgrade"]
    depends_on:
      postgres: { condition: service_healthy }

  # Downloads the second stage's encoders for the workers, which have no way out. It sees no data and no password.
  fetch-models:
    <<: *monitor
    entrypoint: ["timeout", "900", "monitor"]  # the workers wait for it
    command: ["models", "fetch"]
    volumes: ["encoders:/var/cache/monitor"]
    networks: [outside]
    environment:
      HF_HOME: /var/cache/monitor
      MONITOR_HOME: /tmp/home

  daemon:
    <<: *service
    command: ["run"]
    networks: [private, outside]  # for the platforms and the staff's channels
    environment:
      <<: *environment
      MONITOR_METRICS_HOST: 0.0.0.0  # the container's interfaces; the host publishes them on loopback only
    ports: ["127.0.0.1:9350:9350"]

  web:
    <<: *service
    profiles: [web]
    command: ["serve", "--host", "0.0.0.0"]
    networks: [private, outside]  # for Weibo's tokens
    environment:
      <<: *environment
      MONITOR_TRUSTED_PROXY: "*"  # no port of its own is published
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8350/style.css')"]
      interval: 30s
      start_period: 1m

  proxy:
    image: caddy:2
    logging: *logging
    profiles: [web]
    restart: unless-stopped
    command: ["caddy", "reverse-proxy", "--from", "${SITE:-localhost}", "--to", "web:8350"]
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]
    networks: [outside]
    healthcheck:
      test: ["CMD", "nc", "-z", "127.0.0.1", "443"]
      interval: 30s

  worker:
    <<: *worker
    command: ["worker"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args: { TORCH_INDEX: "" }
    command: ["worker", "--device", "cuda"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

networks:
  private:
    internal: true
  outside:

volumes:
  certificates:
  database:
  encoders:
  home:
