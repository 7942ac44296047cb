version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nilerr
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^(syscall|unix)\.(Kill|Tgkill|PidfdSendSignal)$|^(os|process)\.Process\.(Kill|Signal|SendSignal|Terminate|Suspend|Resume)(WithContext)?$'
          msg: tests send signals through internal/testproc, which refuses a process that they did not start
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: '_test\.go$'
      - linters: [errcheck]
        text: 'Error return value of `(.*\.Close|fmt\.Fprint(f|ln)?)` is not checked'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
