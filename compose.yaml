# docker compose build                 the image, which every service but HAProxy runs
# docker compose up                    the calculator on 127.0.0.1:8888
# docker compose run --rm client calc -addr server:8888 '6 * 7'
# docker compose --profile cluster up  three replicas behind HAProxy too, on 127.0.0.1:8889
# docker compose --profile syslog up   the log server too, on 127.0.0.1:5514 and, for RELP, 2514
#
# docs/deploy.md explains the variables.

x-hsha: &hsha
  image: ${HSHA_IMAGE:-hsha}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s # longer than -drain-delay and -grace together

x-replica: &replica
  <<: *hsha
  profiles: [cluster]
  # The delay outlasts HAProxy's two failed checks. Any peer may send a PROXY header: HAProxy is the only one here.
  command: [-workers, "16", -drain-delay, 2s, -proxy-from, 0.0.0.0/0]
  networks: [replicas]
  restart: unless-stopped

services:
  server:
    <<: *hsha
    build:
      context: .
      args:
        BUILDER: ${HSHA_BUILDER:-golang:1.26}
    command: [-workers, "16"]
    ports: ["${HSHA_BIND:-127.0.0.1}:${HSHA_PORT:-8888}:8888"]
    restart: unless-stopped

  client:
    <<: *hsha
    profiles: [client]
    entrypoint: [hshactl]
    command: [load, -addr, "server:8888"]
    healthcheck:
      disable: true

  haproxy:
    image: ${HAPROXY_IMAGE:-haproxy:lts}
    profiles: [cluster]
    depends_on: [replica1, replica2, replica3]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    networks: [default, replicas]
    ports: ["${HSHA_BIND:-127.0.0.1}:${HSHA_CLUSTER_PORT:-8889}:8888"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  replica1: *replica
  replica2: *replica
  replica3: *replica

  syslog:
    <<: *hsha
    profiles: [syslog]
    command: [syslog, -listen, ":5514", -listen, "udp::5514", -listen, "relp::2514", -retain, 30d]
    environment:
      HSHA_DB: /data/logs.db # a variable, so that hshactl logs finds it too
    volumes: ["logs:/data"]
    ports:
      - "${HSHA_BIND:-127.0.0.1}:5514:5514"
      - "${HSHA_BIND:-127.0.0.1}:5514:5514/udp"
      - "${HSHA_BIND:-127.0.0.1}:2514:2514"
    restart: unless-stopped

networks:
  replicas:
    internal: true

volumes:
  logs:
