name: latentia

x-latentia: &latentia
  build: .
  # Further settings, such as LATENTIA_WORKERS.
  env_file:
    - path: latentia.env
      required: false
  environment: &environment
    LATENTIA_DATABASE_URL: postgresql://latentia@postgres/latentia
    # Apart from the URL, where some characters would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a secret}
    LATENTIA_BROKER_URL: redis://redis
  volumes:
    - compiled:/cache
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  api:
    <<: *latentia
    command: [api, --host, 0.0.0.0]
    environment:
      <<: *environment
      LATENTIA_API_KEY: ${LATENTIA_API_KEY:?Set LATENTIA_API_KEY to a secret}
    ports:
      - 127.0.0.1:8000:8000

  worker: &worker
    <<: *latentia
    command: [worker]
    environment:
      <<: *environment
      LATENTIA_DEVICE: cpu
    healthcheck:
      test: [CMD, python, -m, worker.health]
      start_period: 3m

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *environment
      LATENTIA_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  migrate:
    <<: *latentia
    command: [migrate]
    restart: "no"
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: latentia
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a secret}
    volumes:
      - database:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      # Over TCP, which the image's temporary first-run server does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, latentia]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    # Messages only wake workers, so there is nothing to keep.
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  compiled:
  database:
