# shellcheck shell=bash
# Images without a builder: plain tars as layers, in the layout of `docker save`.

# image NAME CONFIG LAYER...: the layers are tars in this directory.
image() {
  local layer sums=()
  for layer in "${@:3}"; do
    sums+=("sha256:$(openssl dgst -sha256 -r "$layer" | cut -d ' ' -f 1)")
  done
  jq -n --arg arch "$(dpkg --print-architecture)" --argjson config "$2" --args \
    '{architecture: $arch, os: "linux", config: $config, rootfs: {type: "layers", diff_ids: $ARGS.positional}}' \
    "${sums[@]}" >config.json
  jq -n --arg tag "pod.invalid/$1:test" --args \
    '[{Config: "config.json", RepoTags: [$tag], Layers: $ARGS.positional}]' "${@:3}" >manifest.json
  tar -chf - manifest.json config.json "${@:3}" | ctr -n k8s.io images import - >/dev/null
}

# layer NAME [PATH=FILE]...: NAME.tar, with each FILE at its PATH.
layer() {
  local pair
  for pair in "${@:2}"; do
    mkdir -p "$(dirname "$1/${pair%%=*}")"
    ln -s "${pair#*=}" "$1/${pair%%=*}"
  done
  tar -C "$1" --mode a+rX -chf "$1.tar" .
}

import_images() (
  local bin=usr/local/bin path=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin variables
  mkdir images
  cd images || exit
  ln -s "$TOOLS/pod/base.tar" .

  cc -static -x c -o sleeper - <<'END'
#include <signal.h>
#include <unistd.h>
int main(void) { signal(SIGTERM, _exit); for (;;) pause(); }
END
  layer pause "pause=$PWD/sleeper"
  image pause '{"User": "65535", "Entrypoint": ["/pause"]}' pause.tar

  layer argocd "$bin/argocd=$TOOLS/test/bin/argocd"
  image argocd "{\"User\": \"999\", \"Env\": [\"$path\"], \"Entrypoint\": [\"tini\", \"--\"]}" base.tar argocd.tar

  # As the Dockerfile's last stage, whose variables these are.
  layer programs "$bin/helm=$TOOLS/base/bin/helm" "$bin/helm3=$TOOLS/helm3/bin/helm" \
    "$bin/helmfile=$TOOLS/base/bin/helmfile" "$bin/kustomize=$TOOLS/base/bin/kustomize" \
    "$bin/sops=$TOOLS/test/bin/sops"
  layer tiphys "$bin/tiphys=$TIPHYS_BINARY" "home/argocd/cmp-server/config/plugin.yaml=$CHECKOUT/plugin.yaml"
  variables=$(sed -n '/ AS sidecar$/,$ s/^ENV //p' "$CHECKOUT/Dockerfile" | xargs echo "$path")
  image tiphys "$(jq -n --arg variables "$variables" '{
    User: "999", WorkingDir: "/home/argocd", Env: ($variables | split(" ")),
    Entrypoint: ["/usr/local/bin/tiphys"], Cmd: ["serve"]
  }')" base.tar programs.tar tiphys.tar
  rm ./*.tar
)
