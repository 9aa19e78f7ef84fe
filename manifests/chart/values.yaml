# A value that is commented out shows its default, or an example.

# Names every object. Give each installation in a cluster its own.
fullnameOverride: restamp
# On every object. The labels are on the pods too.
commonLabels: {}
commonAnnotations: {}

image:
  repository: restamp
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Serve these namespaces only, through Roles. Each still needs the label restamp.dev/enabled.
namespaces: []
# "opt-in" treats a namespace without the label as if it were labelled opt-in.
unlabelled: "off"
# Log and count what restamp would do: one replica, read-only rights, no webhook.
observe: false
# The default of restamp.dev/with-apply: a config change rolls within the next apply of its workload.
withApply: false

crd:
  # The ConfigChange definition. Helm leaves it out by itself where another installation has it; tools
  # that only render the chart, such as Argo CD, need false for every installation but one.
  install: true

# The groups that may get the leader's own Lease and the administrator's pause ConfigMap. Teams need
# neither, but with the Lease `wait` is quicker where restamp serves hundreds of namespaces. That
# ConfigMap names what is paused in every namespace, why and by whom.
statusReaders: []

pacing: {}
  # quietPeriod: 10s
  # maxWait: 2m
  # maxRollouts: 10
  # canaries: 2
  # canarySoak: 30s
  # Try a change on one pod before its workload rolls. false also withholds the rights for that.
  # firstPod: true
  # rolloutTimeout: 10m
  # The group of every namespace that names none in restamp.dev/group.
  # group: none

# Where the alerts come from that count against a change; see docs/alerts.md.
prometheus:
  # With any path before /api/v1. Empty for no alerts.
  url: ""
  # gateAlerts: restamp="gate"
  # The header X-Scope-OrgID.
  # tenant: shop
  # A ConfigMap with its CA, under ca.crt.
  caConfigMapName: ""
  # A Secret with a bearer token under "token", or with user's password under "password".
  secretName: ""
  # user: restamp

# How often everything is listed again, in case a watch lost a change; 0s for never.
# resyncPeriod: 1h

notifications:
  # The URL is a credential, so it comes from a Secret in restamp's namespace.
  secretName: ""
  secretKey: url
  # json or slack
  format: json
  # Receivers that a namespace can choose with the annotation restamp.dev/receiver.
  receivers: {}
    # payments:
    #   secretName: payments-chat
    #   secretKey: url
    #   format: slack

reload:
  # Where restamp may exec into, annotate and evict pods, for on-change: reload and evict.
  namespaces: []

# Pinning gives each pod an immutable copy of its revision's config, so that a bad config is rolled back.
pin:
  # The grant to create and delete copies: "off", configmaps, or all, which adds Secrets.
  allow: "off"
  # What to pin where restamp.dev/pin says nothing: "off", configmaps or all.
  default: "off"
  # How long a copy stays once nothing names it.
  # retention: 1h
  # The keys of labels that a copy takes from its source, besides velero.io/exclude-from-backup.
  labels: []

# More kinds of workload. The webhook's rules, RBAC and the admission policy follow this list.
kinds: []
  # - group: example.com
  #   version: v1
  #   kind: Worker
  #   plural: workers
  #   template: spec.template
  #   rollout:
  #     desired: spec.replicas
  #     updated: status.updatedReplicas
  #     ready: status.availableReplicas
  #     total: status.replicas
  #     observedGeneration: status.observedGeneration
  #     paused: spec.paused

key:
  # Your own Secret, with 32 or more random bytes under "key". By default restamp makes one.
  secretName: ""

tls:
  # self-managed, cert-manager, openshift or own-files
  source: self-managed
  # own-files: a Secret with tls.crt, tls.key and ca.crt.
  secretName: ""
  # cert-manager: an issuer that fills in ca.crt. By default the chart makes a private CA.
  issuerRef: {}
  clientCA:
    # A ConfigMap with the CA of the API server's client certificate. Other callers are refused.
    configMapName: ""
    key: ca.crt

# Keeps the stamp and ledger across a full replace while no replica answers.
replacePolicy:
  # true, false, or auto: wherever the cluster serves MutatingAdmissionPolicy. `helm template` knows that
  # only from --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy.
  enabled: auto
  # Of admissionregistration.k8s.io. By default the newest that is served, or v1beta1 if Helm knows of none.
  version: ""

# Confines restamp's own account to the fields that it has reason to write.
admissionPolicy:
  enabled: true
  # [Warn, Audit] only reports.
  actions: [Deny]
  # Annotations that a MutatingAdmissionPolicy adds to restamp's writes. What webhooks add needs no entry.
  extraAnnotations: []

log: {}
  # level: info
  # format: json

extraArgs: []
extraEnv: []
extraEnvFrom: []
# Manifests to install with the chart. They are rendered as templates.
extraObjects: []
# Each is mounted read-only at /etc/restamp/NAME.
extraVolumes: []

replicas: 2
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi
ports:
  webhook: 8443
  metrics: 8080
# For API servers that cannot reach pod addresses. The restricted profile forbids it.
hostNetwork: false
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Replaces the default, which prefers separate nodes and zones.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
# These four are laid over the chart's own, which fit the restricted profile.
podSecurityContext: {}
securityContext: {}
readinessProbe: {}
livenessProbe: {}
dnsPolicy: ""
dnsConfig: {}
hostAliases: []
runtimeClassName: ""
schedulerName: ""
# hostUsers: true
# revisionHistoryLimit: 10
# minReadySeconds: 0
# terminationGracePeriodSeconds: 30

podDisruptionBudget:
  enabled: true
  # One of:
  # maxUnavailable: 1
  # minAvailable: 1

serviceAccount:
  annotations: {}
  labels: {}

service:
  annotations: {}
  labels: {}
  # ipFamilyPolicy: SingleStack
  # ipFamilies: [IPv4]

webhook:
  # On AKS, admissions.enforcer/disabled: "true" keeps the platform from editing its selectors.
  annotations: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers. An empty list lets anyone reach that port.
  webhookFrom: []
  metricsFrom: []
  # NetworkPolicy egress rules. An empty list leaves egress alone.
  egress: []

metrics:
  # How many namespaces get series and alerts of their own, under the label workload_namespace.
  namespaces: 0

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  # scrapeTimeout: 10s
  # relabelings: []
  # metricRelabelings: []
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
