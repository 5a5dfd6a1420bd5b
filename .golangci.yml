version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      # A failure to print to a terminal has nowhere to be reported.
      exclude-functions:
        - fmt.Fprint(os.Stdout)
        - fmt.Fprintf(os.Stdout)
        - fmt.Fprintln(os.Stdout)
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A deferred release is the fallback. Where its error matters, as after a
      # write, the code makes the call itself and checks it.
      - linters: [errcheck]
        source: '^\s*defer .*(\.Close\(\)|os\.Remove(All)?\(.*\))'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
