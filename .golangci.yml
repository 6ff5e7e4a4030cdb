version: "2"

run:
  tests: true
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - lll
    - makezero
    - misspell
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - wastedassign

  settings:
    errcheck:
      # Nothing can be done when a terminal or a log is gone.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    errorlint:
      # Wrapping is a promise about an error's cause, so %v is a fair choice.
      errorf: false
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
        - name: error-return
        - name: error-naming
        - name: receiver-naming
        - name: unreachable-code

    # Imports point one way: cmd -> services and netcal -> hsha -> io/transport -> (workers, session, io/reactor)
    # -> (wake, io/poller, io/socket, codec). Each rule forbids the whole module and then names what its layer may use.
    # A name that ends in $ is that package alone; any other covers the packages below it too.
    depguard:
      rules:
        leaves:
          files: ["**/wake/*.go", "**/io/poller/*.go", "**/io/socket/*.go", "**/io/internal/sys/*.go", "**/codec/*.go", "!$test"]
          list-mode: lax
          deny: &module
            - pkg: github.com/hsha-go/hsha
              desc: imports point one way; see docs/architecture.md
          allow:
            - github.com/hsha-go/hsha/io/internal/sys
        reactor:
          files: ["**/io/reactor/*.go", "**/io/internal/uring/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/internal/buffer
            - github.com/hsha-go/hsha/internal/fifo
            - github.com/hsha-go/hsha/internal/machine
            - github.com/hsha-go/hsha/io/internal/sys
            - github.com/hsha-go/hsha/io/poller
            - github.com/hsha-go/hsha/io/socket
            - github.com/hsha-go/hsha/wake
        session:
          files: ["**/session/*.go", "**/internal/handoff/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/internal/buffer
            - github.com/hsha-go/hsha/internal/fifo
            - github.com/hsha-go/hsha/internal/guard
            - github.com/hsha-go/hsha/internal/fault
            - github.com/hsha-go/hsha/internal/handoff
            - github.com/hsha-go/hsha/internal/memory
            - github.com/hsha-go/hsha/internal/mono
        # The synchronous half cannot name a session.
        workers:
          files: ["**/workers/*.go", "**/internal/handler/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/internal/buffer
            - github.com/hsha-go/hsha/internal/fifo
            - github.com/hsha-go/hsha/internal/guard
            - github.com/hsha-go/hsha/internal/machine
            - github.com/hsha-go/hsha/internal/memory
            - github.com/hsha-go/hsha/internal/block
            - github.com/hsha-go/hsha/internal/fault
            - github.com/hsha-go/hsha/internal/handler
            - github.com/hsha-go/hsha/internal/handoff
            - github.com/hsha-go/hsha/internal/mono
            - github.com/hsha-go/hsha/internal/weakchan
            - github.com/hsha-go/hsha/wake
        drivers:
          files: ["**/io/internal/driver/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/internal/
            - github.com/hsha-go/hsha/io/internal/sys
            - github.com/hsha-go/hsha/io/internal/uring
            - github.com/hsha-go/hsha/io/poller
            - github.com/hsha-go/hsha/io/reactor
            - github.com/hsha-go/hsha/io/socket
        transport:
          files: ["**/io/transport/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/internal/
            - github.com/hsha-go/hsha/io/
            - github.com/hsha-go/hsha/session
            - github.com/hsha-go/hsha/wake
            - github.com/hsha-go/hsha/workers
        root:
          files: ["${config-path}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/internal/
            - github.com/hsha-go/hsha/io/socket
            - github.com/hsha-go/hsha/io/transport
            - github.com/hsha-go/hsha/session
            - github.com/hsha-go/hsha/workers
        # What we build on the library proves that its public API is enough.
        users:
          files: ["**/services/**", "**/netcal/**", "**/examples/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/hsha-go/hsha$
            - github.com/hsha-go/hsha/codec
            - github.com/hsha-go/hsha/examples/
            - github.com/hsha-go/hsha/internal/gnutls
            - github.com/hsha-go/hsha/internal/pemfile
            - github.com/hsha-go/hsha/internal/plaintext
            - github.com/hsha-go/hsha/io/reactor
            - github.com/hsha-go/hsha/io/socket
            - github.com/hsha-go/hsha/netcal
            - github.com/hsha-go/hsha/services/
        unsafe:
          files:
            ["$all", "!${config-path}/io/**", "!${config-path}/wake/**", "!**/internal/weakchan/**",
             "!**/internal/block/**", "!**/bench/rawio/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: unsafe$
              desc: unsafe stays in io/, wake/, internal/weakchan and internal/block, behind safe functions

  exclusions:
    presets:
      - std-error-handling # Close, Flush and os.Remove where the result cannot matter
    rules:
      - linters: [lll]
        source: "^\\s*//go:generate |https?://"

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
