# NATS, two gateways and five workers: one for each of the game's four zones, and a standby.
# Set PUBLIC_HOST to the address at which players reach this machine.

x-replicast: &replicast
  build:
    context: ../..
    dockerfile_inline: |
      FROM python:3.12
      COPY . /replicast
      RUN pip install "/replicast[nats]"
      USER nobody
      ENTRYPOINT ["replicast"]
  environment:
    REPLICAST_BUS: nats://nats:4222 # which no port outside this file's network leads to
  depends_on: [nats]
  restart: unless-stopped

services:
  nats:
    image: nats:2
    command: [--config, /etc/nats.conf, --store_dir, /data]
    volumes: ["./nats.conf:/etc/nats.conf:ro", "logs:/data"]
    restart: unless-stopped

  gateway-1:
    <<: *replicast
    command: [gateway, "0.0.0.0:7777", --advertise, "${PUBLIC_HOST:-127.0.0.1}:7777"]
    ports: ["${PUBLIC_HOST:-127.0.0.1}:7777:7777/udp"]

  gateway-2:
    <<: *replicast
    command: [gateway, "0.0.0.0:7778", --advertise, "${PUBLIC_HOST:-127.0.0.1}:7778"]
    ports: ["${PUBLIC_HOST:-127.0.0.1}:7778:7778/udp"]

  worker:
    <<: *replicast
    command: [zone, "replicast.demos.zones.game:atlas"]
    deploy:
      replicas: 5

volumes:
  logs:
