# `make image` builds the context: Go cross-compiles outside the container, so no base image is pulled.
FROM scratch
ARG TARGETARCH
ARG VERSION
LABEL org.opencontainers.image.title=unmoor \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.licenses=Apache-2.0
COPY root/ /
COPY unmoor-linux-$TARGETARCH /unmoor
USER 65532:65532
ENTRYPOINT ["/unmoor"]
