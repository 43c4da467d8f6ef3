# Two images, each for amd64 and arm64:
#   --target sidecar       the plugin, with helm, helmfile, kustomize, sops and git (the default)
#   --target repo-server   Argo CD's own image, with the helm wrapper
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
ARG ARGOCD_IMAGE=quay.io/argoproj/argocd:v3.4.3

FROM $BUILD_IMAGE AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock build.rs ./
COPY proto proto
COPY src src
# Naming the target keeps the flag away from procedural macros, which cannot be static.
RUN RUSTFLAGS='-C target-feature=+crt-static' \
    cargo install --locked --path . --target "$(rustc --print host-tuple)" --root /out

FROM $BUILD_IMAGE AS tools
ARG HELM_MIRROR
ARG GITHUB_MIRROR
WORKDIR /src
COPY versions.env ./
COPY scripts/download-tools scripts/
RUN scripts/download-tools /out/bin

FROM $ARGOCD_IMAGE AS repo-server
USER root
COPY --from=build /out/bin/tiphys /usr/local/bin/
# /usr/local/sbin comes first on PATH, so Argo CD's own helm stays where it is.
RUN ln -s ../bin/tiphys /usr/local/sbin/helm
USER 999

FROM $BASE_IMAGE AS sidecar
# The user is the repo-server's, so that it can connect to the plugin's socket.
RUN groupadd --gid 999 argocd \
    && useradd --system --uid 999 --gid 999 --create-home argocd \
    && apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tools /out/bin/ /usr/local/bin/
COPY --from=build /out/bin/tiphys /usr/local/bin/
COPY plugin.yaml /home/argocd/cmp-server/config/
USER 999
WORKDIR /home/argocd
ENV HOME=/home/argocd TIPHYS_HELM3=/usr/local/bin/helm3 TIPHYS_HTTP_ADDR=:8086
EXPOSE 8086
ENTRYPOINT ["/usr/local/bin/tiphys"]
CMD ["serve"]
