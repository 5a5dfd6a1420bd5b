FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /tabled ./cmd/tabled

# Alpine has the authorities' certificates, and wget for the health check.
FROM alpine:3.22
RUN adduser -D -H -u 10001 tabled && install -d -o tabled -g tabled /data
COPY --from=build /tabled /usr/local/bin/tabled
USER 10001:10001
WORKDIR /data
VOLUME /data
# A published port needs more than loopback, so the daemon starts only with a
# token or TABLED_ALLOW_ANONYMOUS=true.
ENV TABLED_LISTEN=0.0.0.0:7070
EXPOSE 7070
HEALTHCHECK --interval=5s --start-period=1m CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:7070/readyz"]
ENTRYPOINT ["tabled"]
CMD ["serve"]
