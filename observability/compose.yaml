# Jaeger v2 with its storage in memory. Its ports are open to this machine only.
services:
  jaeger:
    image: jaegertracing/jaeger:2.11.0
    restart: unless-stopped
    ports:
      - "127.0.0.1:16686:16686" # the web interface
      - "127.0.0.1:4317:4317" # OTLP over gRPC
      - "127.0.0.1:4318:4318" # OTLP over HTTP
