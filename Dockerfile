# `make image` builds the same image with no Docker daemon; a test in hack/image holds the two together.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/nodegate/nodegate/internal/cli.version=$VERSION" \
    -o /out/nodegate ./cmd/nodegate

FROM scratch
ARG VERSION=devel
LABEL org.opencontainers.image.licenses=Apache-2.0
LABEL org.opencontainers.image.source=https://github.com/nodegate/nodegate
LABEL org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/nodegate /usr/local/bin/nodegate
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/nodegate"]
