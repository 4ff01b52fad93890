# The returns example behind the door. The agent shares a network with the door alone, and there only the data port
# listens: the control API stays on the door's own loopback.
name: worlddoor

x-healthcheck: &healthcheck
  interval: 2s
  timeout: 5s
  retries: 30

x-confined: &confined
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: worlddoor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-worlddoor}
    volumes: ["log:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *healthcheck
      # By TCP, since the server that initialises the database listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, worlddoor]

  world:
    <<: *confined
    build: { context: ., target: example }
    command: [python, ledger.py]
    environment: { HOST: 0.0.0.0, PORT: "9100" }
    networks: [world]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/_state')"]

  door:
    <<: *confined
    build: { context: ., target: door }
    command: >-
      serve /contract.toml --world http://world:9100 --host 0.0.0.0 --port 8080 --control-port 8081
      --public-url http://door:8080 --env-file /channels/door.env
    environment:
      WORLDDOOR_DATABASE_URL: postgresql://worlddoor@postgres:5432/worlddoor
      PGPASSWORD: ${POSTGRES_PASSWORD:-worlddoor}   # in the URL, a / or @ would have to be escaped
    volumes:
      - ./examples/returns/contract.toml:/contract.toml:ro
      - keys:/home/worlddoor/state
      - channels:/channels
    networks: [agents, world, database]
    stop_grace_period: 35s
    depends_on:
      postgres: { condition: service_healthy }
      world: { condition: service_healthy }
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/health')"]

  agent:
    <<: *confined
    build: { context: ., target: example }
    command: [sh, -c, "set -a && . /channels/door.env && echo 'Please refund order 1043.' | python agent.py"]
    volumes: ["channels:/channels:ro"]
    networks: [agents]
    depends_on:
      door: { condition: service_healthy }

networks:
  agents: { internal: true }   # an agent that calls a model needs a second network, with a way out
  world: { internal: true }
  database: { internal: true }

volumes:
  log:
  keys:
  channels:
