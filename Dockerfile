FROM python:3.14-slim AS build
COPY . /src
RUN python -m venv /opt/albumd && /opt/albumd/bin/pip install --no-cache-dir "/src[search]"

FROM python:3.14-slim
# The account that may read the photos, and that will own the copies.
ARG UID=1000
ARG GID=1000
COPY --from=build /opt/albumd /opt/albumd
RUN install -d -o "$UID" -g "$GID" -m 700 /data && install -d -o "$UID" -g "$GID" /fixed
COPY --chown=$UID:$GID config.docker.toml /data/config.toml
ENV PATH=/opt/albumd/bin:$PATH ALBUMD_HOME=/data
USER $UID:$GID
VOLUME /data
EXPOSE 8471
CMD ["albumd", "run"]
