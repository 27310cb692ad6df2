version: "2"
run:
  build-tags: [mutants, nodes]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocognit
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
    - depguard
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: take the time as an argument, or from an injected clock
        - pattern: ^metav1\.Now(Micro)?$
          msg: take the time as an argument, or from an injected clock
    gocognit:
      min-complexity: 35
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        cloud-sdks:
          files: ["!**/scaler/internal/aws/**", "!**/scaler/internal/azure/**", "!$test"]
          deny:
            - {pkg: github.com/aws/, desc: only the AWS adapter speaks to the SDK}
            - {pkg: github.com/Azure/, desc: only the Azure adapter speaks to the SDK}
        pure-decisions:
          files:
            - "**/internal/decide/**"
            - "**/scaler/internal/backoff/**"
            - "**/scaler/internal/poolstate/**"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: decisions hold no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions hold no client or logger}
            - {pkg: k8s.io/utils/clock, desc: decisions take the time as an argument}
  exclusions:
    rules:
      # The wall clock is banned in the decisions, and in pvcfixer and the scaler's parts, which tests run on a fake one.
      - linters: [forbidigo]
        path-except: ^(internal/decide/|pvcfixer/|scaler/internal/(backoff|cleanup|decide|pools|poolstate|removal|scaledown|scaleup|step)/|scaler/internal/loop/loop\.go)
      - linters: [forbidigo]
        path: _test\.go$
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
