# Reelcap as a service; docs/guides/serve.md tells how to use it.
#   touch .env && chmod 600 .env
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" >> .env
#   docker compose up --build                                         on the CPU
#   docker compose --profile gpu up --build --scale worker=0          with this machine's GPUs
#   docker compose exec server cat /secrets/password                  what the UI asks for
# Other users of a Linux host can reach a container's ports even if they are not published, so each has a password.
name: reelcap

x-reelcap: &reelcap
  build: .
  init: true
  restart: unless-stopped

x-server-environment: &server-environment
  PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?put one in .env, of letters and digits}@postgres:5432/prefect
  PREFECT_SERVER_EVENTS_MESSAGING_BROKER: prefect_redis.messaging
  PREFECT_SERVER_EVENTS_MESSAGING_CACHE: prefect_redis.messaging
  PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect_redis.lease_storage
  PREFECT_SERVER_DOCKET_URL: redis://:${POSTGRES_PASSWORD}@redis:6379/1
  PREFECT_REDIS_MESSAGING_HOST: redis
  PREFECT_REDIS_MESSAGING_PORT: "6379"
  PREFECT_REDIS_MESSAGING_PASSWORD: ${POSTGRES_PASSWORD}

x-worker: &worker
  <<: *reelcap
  command:
    - sh
    - -c
    - >-
      export PREFECT_API_AUTH_STRING="$${PREFECT_API_AUTH_STRING:-$$(cat /secrets/password)}"
      && prefect work-pool create reelcap --type process --overwrite
      && prefect --no-prompt deploy --all --prefect-file /opt/reelcap/prefect.yaml
      && exec prefect worker start --pool reelcap --limit 2 --with-healthcheck
  environment:
    PREFECT_API_URL: http://server:4200/api
    PREFECT_UI_URL: http://${REELCAP_HOST:-127.0.0.1}:${REELCAP_PORT:-4200}/v2
    PREFECT_API_AUTH_STRING: ${PREFECT_SERVER_API_AUTH_STRING:-}
    PREFECT_WORKER_QUERY_SECONDS: "2"
    PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
    PREFECT_WORKER_WEBSERVER_PORT: "8080"
    # Those without a value are passed on only if your shell or .env sets them.
    REELCAP_SERVER_KEY:
    MLFLOW_TRACKING_URI:
    MLFLOW_EXPERIMENT_NAME:
    MLFLOW_TRACKING_USERNAME:
    MLFLOW_TRACKING_PASSWORD:
    MLFLOW_TRACKING_TOKEN:
    REELCAP_REMOTE_CACHE:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
    HF_TOKEN:
    HF_ENDPOINT:
    HF_HUB_DISABLE_XET:
    HTTP_PROXY:
    HTTPS_PROXY:
    ALL_PROXY:
    http_proxy:
    https_proxy:
    all_proxy:
    NO_PROXY: &direct server,127.0.0.1,localhost,${NO_PROXY:-},${no_proxy:-}
    no_proxy: *direct
  extra_hosts:
    - host.docker.internal:host-gateway  # for a model's server on the host, which on Linux has no name otherwise
  volumes:
    - ${REELCAP_VIDEOS:-./videos}:/videos:ro
    - cache:/cache
    - runs:/runs
    - secrets:/secrets:ro
  depends_on:
    server: { condition: service_healthy }
    services: { condition: service_started }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
    interval: 30s
    start_period: 180s

services:
  postgres:
    image: postgres:15.13-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env, of letters and digits}
      POSTGRES_DB: prefect
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  redis:
    image: redis:7.0.15-bookworm
    restart: unless-stopped
    user: redis
    # The password goes by standard input, since every user of the host can read a command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        END
    environment:
      REDISCLI_AUTH: ${POSTGRES_PASSWORD}
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 20

  server:
    <<: *reelcap
    # Unless you give a password, the first start makes one. Prefect would take an empty one for none.
    command:
      - sh
      - -ec
      - |
        umask 077
        if [ -z "$$PREFECT_SERVER_API_AUTH_STRING" ]; then
          [ -s /secrets/password ] || python -c 'import secrets; print("reelcap:" + secrets.token_hex(16))' > /secrets/password
          read -r PREFECT_SERVER_API_AUTH_STRING < /secrets/password
        fi
        export PREFECT_SERVER_API_AUTH_STRING="$${PREFECT_SERVER_API_AUTH_STRING:?}"
        exec prefect server start --no-services
    environment:
      <<: *server-environment
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_SERVER_API_AUTH_STRING:-}
      PREFECT_SERVER_API_HOST: 0.0.0.0
      PREFECT_SERVER_API_PORT: "4200"
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/reelcap/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://${REELCAP_HOST:-127.0.0.1}:${REELCAP_PORT:-4200}
    volumes:
      - secrets:/secrets
    ports:
      - ${REELCAP_HOST:-127.0.0.1}:${REELCAP_PORT:-4200}:4200
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health', timeout=5)"]
      interval: 10s
      start_period: 120s

  services:
    <<: *reelcap
    command: [prefect, server, services, start]
    environment: *server-environment
    depends_on:
      server: { condition: service_healthy }

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }

volumes:
  postgres:
  redis:
  cache:
  runs:
  secrets:
