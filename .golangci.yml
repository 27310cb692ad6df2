version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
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
          files: ["**/internal/pins/**", "**/internal/plan/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: decisions hold no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions hold no client or logger}
            - {pkg: k8s.io/utils/clock, desc: decisions take the time as an argument}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
