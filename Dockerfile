# syntax=docker/dockerfile:1

# The compiler runs on the builder's own architecture and cross-compiles, so nothing is emulated.
FROM --platform=$BUILDPLATFORM rust:1.95-slim-bookworm AS build

# It records the crates in the binary, where SBOM generators and scanners find them.
RUN cargo install --locked cargo-auditable@0.7.7

ARG BUILDARCH TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && \
      apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi

WORKDIR /source
COPY . .

# Static glibc rather than musl, whose cross-compilers Debian lacks.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,id=restamp-$TARGETARCH \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "no build for $TARGETARCH; use amd64 or arm64" >&2; exit 1 ;; \
    esac && \
    rustup target add "$cpu-unknown-linux-gnu" && \
    RUSTFLAGS="-C target-feature=+crt-static -C linker=$cpu-linux-gnu-gcc" \
      cargo auditable build --release --locked --bin restamp --target "$cpu-unknown-linux-gnu" && \
    cp "target/$cpu-unknown-linux-gnu/release/restamp" /restamp

FROM scratch
LABEL org.opencontainers.image.title=restamp \
      org.opencontainers.image.licenses=Apache-2.0
COPY LICENSE /LICENSE
# Helper containers for reloading in place run this very path.
COPY --from=build /restamp /restamp
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/restamp"]
CMD ["serve"]
