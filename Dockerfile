# No syntax line, mounts, heredocs or shell: this file also serves the classic builder and a toolchain-only BUILDER.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS dependencies
ARG GOPROXY
# The image has no zone files, and the log server reads RFC 3164 times in the zone that TZ names.
ENV CGO_ENABLED=0 GOFLAGS="-trimpath -tags=timetzdata" GOCACHE=/cache PATH=/usr/local/go/bin:$PATH
WORKDIR /empty
WORKDIR /src
COPY go.mod go.sum ./
# Fetches and compiles the slow dependencies in a layer that outlives edits to the source.
# With -e it lets an offline build go on to its vendor folder.
RUN ["go", "list", "-e", "-export", "modernc.org/sqlite", "github.com/jackc/pgx/v5/stdlib", \
     "github.com/prometheus/client_golang/prometheus/promhttp"]

FROM dependencies AS build
COPY . .
ARG VERSION
ENV GOFLAGS="$GOFLAGS '-ldflags=-s -X github.com/hsha-go/hsha/cmd/internal/version.stamped=$VERSION'"
RUN ["go", "build", "-o", "/out/", "./cmd/hshaserver", "./cmd/hshactl"]

FROM scratch AS server
COPY --from=build /out/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /data
# Variables rather than a CMD, which the user's first argument would replace.
ENV PATH=/usr/local/bin HSHA_LISTEN=:8888 HSHA_ADMIN=:9090
USER 65532:65532
WORKDIR /data
EXPOSE 8888 9090
HEALTHCHECK --interval=5s --timeout=4s --start-period=10s CMD ["hshactl", "health", "-timeout", "3s"]
ENTRYPOINT ["hshaserver"]
