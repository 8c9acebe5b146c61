# Set the two folders, the ids and the time zone here, and the page's address in config.docker.toml. Then:
#   docker compose up -d --build
#   docker compose exec albumd albumd status
name: albumd # so that the index is found again from a checkout of another name
services:
  albumd:
    build:
      context: .
      args: # what `id -u` and `id -g` print for the photos' owner
        UID: "1000"
        GID: "1000"
    environment:
      TZ: Europe/London # [fix] schedule is in local time
    volumes:
      - /volume1/photo:/photos:ro
      - /volume1/photo-fixed:/fixed # make it first, as the photos' owner
      - index:/data
      - ./config.docker.toml:/data/config.toml:ro
    ports:
      - "8471:8471"
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  index:
