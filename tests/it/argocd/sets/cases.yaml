# Each is the spec of an ApplicationSet. The test adds a template, with `show` as its annotations.
name: list
generators:
- list:
    elements: [{app: a, values: {x: one}}, {app: b, other: two}]
show: {text: "{{ values.x }} {{other}} {{ unknown }} {{}}", "key-{{app}}": value}
---
name: list-go
goTemplate: true
generators:
- list:
    elements:
    - {app: a, big: 1000000, small: 1.5, flag: true, deep: {list: [x, z]}, branch: Feat/Some.long_name--here}
    elementsYaml: |
      - {app: b, branch: x, deep: {list: []}}
show:
  scalars: "{{ .big }} {{ .small }} {{ .flag }} {{ .missing }} {{ .missing.deeper }}"
  own: "{{ normalize .branch }} {{ .branch | slugify }} {{ .branch | slugify 12 }} {{ slugify 7 false .branch }} {{ slugify 3 .branch | upper }}"
  sprig: '{{ .nothing | default "d" | upper }} {{ join "+" .deep.list }} {{ dig "deep" "no" "fallback" . }} {{ index (fromJson "[1,2]") 1 }}'
  control: "{{- range $i, $x := .deep.list }}{{ $i }}={{ $x }}{{ $.app }};{{ else }}none{{ end -}} {{/* }} .a.b */}}"
  yaml: '{{ toYaml .deep }} {{ (fromYaml "a: {b: c}").a.b }} {{ fromYamlArray "[a]" }} {{ "}} normalize .a.b" }} {{ (semver "1.2.3").Minor }}'
---
name: strict
goTemplate: true
goTemplateOptions: [missingkey=error]
generators:
- list: {elements: [{app: a, deep: {x: ""}}]}
show:
  text: '{{ .deep.x | default "d" }} {{ with .deep }}{{ .x }}{{ $.app }}{{ end }} {{ index . "no" }} {{ (toDate "2006" "2020").Format "06" }}'
---
name: zero
goTemplate: true
goTemplateOptions: [missingkey=zero]
generators:
- list: {elements: [{app: a}]}
show: {text: "{{ .missing }}"}
---
name: directories
generators:
- git:
    repoURL: REPO
    revision: HEAD
    directories: [{path: "apps/*"}, {path: "*/**/deep"}, {path: apps/old, exclude: true}]
    values: {app: "{{path.basenameNormalized}}"}
app: "{{values.app}}"
show: {text: "{{path}} {{path.basename}} {{path[0]}} {{path[2]}}"}
---
name: directories-go
goTemplate: true
generators:
- git: {repoURL: REPO, revision: main, directories: [{path: "apps/*"}], pathParamPrefix: p}
app: "{{ .p.path.basenameNormalized }}"
show: {text: "{{ toJson .p }}"}
---
name: files
generators:
- git:
    repoURL: REPO
    revision: HEAD
    files: [{path: "envs/*.yaml"}, {path: "envs/**/config.json"}, {path: "envs/skip*", exclude: true}]
    pathParamPrefix: p
show:
  text: "{{size}} {{on}} {{true}} {{list.1}} {{map.key}} {{nothing}} {{p.path}} {{p.path.filename}} {{p.path.filenameNormalized}} {{p.path[1]}}"
---
name: files-go
goTemplate: true
generators:
- git: {repoURL: REPO, revision: HEAD, files: [{path: envs}], values: {where: "{{ .path.path }}"}}
  selector:
    matchExpressions: [{key: map.key, operator: NotIn, values: [unwanted]}, {key: app, operator: Exists}]
show: {text: "{{ toJson . }}"}
---
name: pinned
generators:
- git: {repoURL: REPO, revision: v1, directories: [{path: "apps/*"}]}
app: "{{path.basenameNormalized}}"
---
name: clusters
generators:
- clusters: {values: {own: "{{name}}!"}}
app: "{{nameNormalized}}"
show: {text: "{{server}} {{project}} {{metadata.labels.env}} {{metadata.annotations.owner}} {{values.own}}"}
---
name: clusters-go
goTemplate: true
generators:
- clusters:
    selector: {matchExpressions: [{key: env, operator: In, values: [prod, dev]}]}
    values: {tier: '{{ index .metadata.labels "example.com/tier" }}'}
app: "{{ .nameNormalized }}"
show: {text: "{{ toJson . }}"}
---
name: flat
goTemplate: true
generators:
- clusters: {flatList: true, selector: {matchLabels: {env: prod}}}
app: all
show: {text: "{{ range .clusters }}{{ .name }} {{ .metadata.labels.env }}{{ end }}"}
---
name: matrix
generators:
- matrix:
    generators:
    - git: {repoURL: REPO, revision: HEAD, files: [{path: envs/prod.yaml}]}
    - clusters: {selector: {matchLabels: {env: "{{app}}"}}}
show: {text: "{{name}} {{size}}"}
---
name: matrix-go
goTemplate: true
generators:
- matrix:
    generators:
    - list:
        elements: [{dir: apps, shared: {a: first}, more: [{n1: x}, {n1: z}]}]
    - matrix:
        generators:
        - git: {repoURL: REPO, revision: HEAD, directories: [{path: "{{ .dir }}/s*"}]}
        - list: {elements: [{shared: {a: second, b: second}}], elementsYaml: "{{ toJson .more }}"}
  selector: {matchExpressions: [{key: n1, operator: NotIn, values: [z]}]}
app: '{{ .path.basename }}-{{ .n1 | default "own" }}'
show: {text: "{{ toJson .shared }}"}
---
name: nested-values
goTemplate: true
generators:
- matrix:
    generators:
    - list: {elements: [{env: prod}]}
    - merge:
        mergeKeys: [server]
        generators:
        - clusters: {selector: {matchLabels: {env: "{{ .env }}"}}, values: {own: "{{ .name }} {{ .env }}"}}
        - list: {elements: [{server: "https://prod.invalid", listed: "{{ .env }}"}]}
app: "{{ .nameNormalized }}"
show: {text: "{{ .values.own }} {{ .listed }}"}
---
name: merge
generators:
- merge:
    mergeKeys: [server]
    generators:
    - clusters: {values: {a: base, b: base}}
    - clusters: {selector: {matchLabels: {env: prod}}, values: {a: over}}
    - list: {elements: [{server: "https://dev.invalid", values.b: listed}, {server: other}]}
app: "{{nameNormalized}}"
show: {text: "{{values.a}} {{values.b}}"}
---
name: merge-go
goTemplate: true
generators:
- merge:
    mergeKeys: [app]
    generators:
    - list: {elements: [{app: a, m: {k1: 1, k2: 2}, l: [1, 2], s: full, b: true}, {app: b}]}
    - list: {elements: [{app: a, m: {k2: 3}, l: [3], s: "", b: false}]}
show: {text: "{{ toJson . }}"}
---
name: overridden
goTemplate: true
syncPolicy: {preserveResourcesOnDeletion: true}
generators:
- list:
    elements: [{app: a, auto: true}]
    template:
      metadata: {labels: {own: "{{ .app }}"}}
      spec:
        project: ""
        destination: {namespace: elsewhere}
        source: {repoURL: "", helm: {valueFiles: [one.yaml], valuesObject: {count: 2, name: "{{ .app }}", gone: null}}}
- list: {elements: [{app: b, auto: false}]}
templatePatch: |
  metadata:
    labels: {patched: "yes"}
  spec:
    project: other
    source:
      targetRevision: null
      helm: {valueFiles: [{{ .app }}.yaml]}
  {{- if .auto }}
    syncPolicy: {automated: {prune: true}}
  {{- end }}
