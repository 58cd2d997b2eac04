# From the top of the repository: docker build -f deploy/Dockerfile -t tomcast .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /tomcast ./cmd/tomcast
# Any user may create a data directory, so that `docker run --user` can name the owner of the credential files.
RUN mkdir -p /rootfs/data && chmod 1777 /rootfs/data

# With a shell, for deploy/maintenance-pod.yaml: docker build -f deploy/Dockerfile --target maintenance -t tomcast-maintenance .
FROM busybox:stable AS maintenance
COPY --from=build /tomcast /usr/local/bin/tomcast
USER 65532:65532
CMD ["sleep", "infinity"]

FROM scratch
COPY --from=build /rootfs/ /
COPY --from=build /tomcast /usr/local/bin/tomcast
USER 65532:65532
ENV PATH=/usr/local/bin TOMCAST_DIR=/data/node TOMCAST_LISTEN=:7001 TOMCAST_HTTP=:8001 TOMCAST_METRICS=:9001
VOLUME /data
EXPOSE 7001 8001 9001
ENTRYPOINT ["tomcast"]
CMD ["node"]
