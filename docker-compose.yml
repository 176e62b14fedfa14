# Postgres, any number of Runout replicas, and nginx before them. See docs/deployment.md.
name: runout

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: runout
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for example in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, runout]
      interval: 5s
      retries: 12

  runout:
    build:
      context: .
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    deploy:
      replicas: ${RUNOUT_REPLICAS:-2}
    environment:
      RUNOUT_DATABASE_URL: postgresql://runout@postgres/runout
      # Kept out of the URL, where some signs would need escaping.
      PGPASSWORD: *password
      RUNOUT_PUBLIC_URL: ${RUNOUT_PUBLIC_URL:-}
      RUNOUT_CORS_ORIGINS: ${RUNOUT_CORS_ORIGINS:-}
      RUNOUT_DEFAULT_MODELS: ${RUNOUT_DEFAULT_MODELS:-}
    volumes:
      # Your own models, and the first API key.
      - data:/data
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 10s
      timeout: 8s
      start_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 70s
    depends_on:
      postgres:
        condition: service_healthy

  nginx:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports:
      # Keys travel in the clear without TLS, so only this machine can connect until you say otherwise.
      - ${RUNOUT_LISTEN:-127.0.0.1:8000}:8080
    volumes:
      - ./docker/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./docker/proxy.conf:/etc/nginx/runout/proxy.conf:ro
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8080/health/ready"]
      interval: 10s
    depends_on:
      runout:
        condition: service_healthy

volumes:
  database:
  data:
