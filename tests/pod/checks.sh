# shellcheck shell=bash
# What the sidecar must do in its pod.

pod() {
  kubectl get pods --field-selector status.phase=Running --output "jsonpath={.items[0]$1}"
}

in_sidecar() {
  kubectl exec deploy/argocd-repo-server --container tiphys -- "$@"
}

# metric NAME: the sum of its series.
metric() {
  kubectl get --raw "/api/v1/namespaces/argocd/pods/$(pod .metadata.name):8086/proxy/metrics" |
    awk -v name="$1" 'index($1, name) == 1 { sum += $2 } END { print sum + 0 }'
}

deployed_greeting() {
  kubectl --namespace apps get configmap "$1" --output 'jsonpath={.data.greeting}'
}

deployed_password() {
  kubectl --namespace apps get secret "$1" --output 'jsonpath={.data.password}' | base64 --decode
}

volumes_are_swapped() {
  [ "$(in_sidecar cat /config/notes /keys/age/keys.txt)" = "second$(cat keys.txt)" ]
}

check_sync_and_rotation() {
  in_sidecar tiphys check >log/check || fail "$(cat log/check)"
  expect "the container's seccomp filter" "Seccomp: 2" "$(in_sidecar grep Seccomp: /proc/1/status | xargs)"

  mkdir repo/web
  cp -r "$CHECKOUT/tests/it/support/chart" repo/
  cat >repo/web/probe.sh <<'END'
for file in /keys/age/keys.txt /keys/age/..data/keys.txt /config/config.yaml; do
  if cat "$file" >/dev/null 2>&1; then printf 'read %s, ' "$file"; fi
done
cat /config/notes
END
  cat >repo/web/helmfile.yaml.gotmpl <<'END'
releases:
  - name: web
    chart: ../chart
    secrets: [secrets.yaml]
    values: [{greeting: {{ exec "sh" (list "probe.sh") | quote }}}]
  - name: ref
    chart: ../chart
    values: [{password: "ref+sops://secrets.yaml#/password"}]
END
  encrypt repo/web/secrets.yaml 'password: under-the-first-key'
  commit
  application web web | kubectl create --filename - >/dev/null
  sync_app web
  expect "a helmfile app syncs" under-the-first-key "$(deployed_password web)"
  expect "ref+sops gets its key through the gateway" under-the-first-key "$(deployed_password ref)"
  expect "a hook reads neither key nor configuration" first "$(deployed_greeting web)"

  new_key
  kubectl patch configmap tiphys-config --patch '{"data": {"notes": "second"}}' >/dev/null
  # A change to the pod makes the kubelet look at its volumes at once.
  kubectl annotate pod "$(pod .metadata.name)" rotated=yes >/dev/null
  await "the kubelet's swap" volumes_are_swapped
  encrypt repo/web/secrets.yaml 'password: under-the-second-key'
  commit
  sync_app web
  expect "a rotated key works without a restart" under-the-second-key "$(deployed_password web)"
  expect "nor does it read them after the rotation" second "$(deployed_greeting web)"
  kubectl delete application web >/dev/null
}

check_recordings() {
  local runs renders
  mkdir repo/plain
  echo 'releases: [{name: plain, chart: ../chart, values: [{password: "ref+sops://../web/secrets.yaml#/password"}]}]' \
    >repo/plain/helmfile.yaml
  commit
  application plain plain | kubectl create --filename - >/dev/null
  await_comparison plain
  runs=$(metric tiphys_helmfile_runs_total)
  renders=$(metric tiphys_renders_total)
  echo unread >repo/README
  commit
  sync_app plain
  ((runs > 0 && $(metric tiphys_renders_total) > renders)) || fail "the sidecar was not asked"
  expect "an unread commit is replayed" "$runs under-the-second-key" \
    "$(metric tiphys_helmfile_runs_total) $(deployed_password plain)"
  kubectl delete application plain >/dev/null
}

check_memory() {
  local number
  mkdir repo/large
  # 3 MB of values, for which helmfile takes about 450 MiB.
  awk 'BEGIN { for (i = 0; i < 6000; i++)
    printf "service%d:\n  host: service%d.example.com\n  port: %d\n  labels: {team: team%d, tier: backend}\n  notes: n%0400d\n", i, i, i, i, i }' \
    >repo/large/values.yaml
  cat >repo/large/helmfile.yaml.gotmpl <<'END'
environments: {default: {values: [values.yaml]}}
---
releases:
  - name: {{ env "ARGOCD_APP_NAME" }}
    chart: ../chart
    values: [{greeting: {{ .Values.service7.host }}}]
END
  commit
  for number in {1..20}; do
    application "large-$number" large
  done | kubectl create --filename - >/dev/null
  await_comparison
  applications '.status.resources | length == 2' >/dev/null || fail "a large app lacks its objects"
  expect "20 large helmfiles at once, and no restart" "0 0" "$(pod '.status.containerStatuses[*].restartCount')"
  expect "none was stopped for memory" 0 "$(metric tiphys_refusals_total)"
  say "the container's peak, page cache included: $(($(in_sidecar cat /sys/fs/cgroup/memory/memory.max_usage_in_bytes) >> 20)) MiB"
  kubectl delete applications --all >/dev/null
}

are_rendering() {
  [ "$(metric tiphys_requests_active)" = 3 ]
}

check_rollout() {
  local old number
  mkdir repo/slow
  # Longer than Kubernetes' default grace period, and within Argo CD's default deadline.
  cat >repo/slow/helmfile.yaml.gotmpl <<'END'
{{ exec "sleep" (list "58") }}
releases: [{name: {{ env "ARGOCD_APP_NAME" }}, chart: ../chart}]
END
  commit
  old=$(pod .metadata.name)
  daemon old-sidecar kubectl logs --follow "$old" --container tiphys
  for number in 1 2 3; do
    application "slow-$number" slow
  done | kubectl create --filename - >/dev/null
  await "the renders to start" are_rendering
  kubectl rollout restart deploy/argocd-repo-server >/dev/null
  await "the old pod to end" kubectl wait "pod/$old" --for delete
  await_comparison
  expect "the old sidecar finishes its renders while it drains" "draining ok ok ok stopped" \
    "$(sed -n '/"draining"/,$p' log/old-sidecar | jq --raw-output '.outcome // .message' | xargs)"
}
