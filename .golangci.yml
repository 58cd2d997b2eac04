version: "2"
run:
  tests: true
  build-tags: [operations]
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - unconvert
  settings:
    depguard:
      rules:
        # An allow list, so that any new dependency of the protocol is a decision.
        protocol-has-no-io:
          list-mode: strict
          files: ["**/internal/protocol/**", "**/internal/codec/*", "**/clock/*", "**/tomcast/order/*", "!$test"]
          allow:
            - bytes$
            - cmp$
            - crypto/sha256$
            - encoding/binary$
            - errors$
            - fmt$
            - hash/crc32$
            - hash/maphash$
            - io$
            - iter$
            - maps$
            - math
            - slices$
            - strconv$
            - strings$
            - time$
            - github.com/cespare/xxhash/v2$
            - github.com/vmihailenco/msgpack/v5
            - github.com/tomcast/tomcast/clock$
            - github.com/tomcast/tomcast/internal/codec$
            - github.com/tomcast/tomcast/internal/protocol/
            - github.com/tomcast/tomcast/internal/xslices$
            - github.com/tomcast/tomcast/tomcast/order$
        driver-has-no-io:
          files: ["**/internal/driver/*", "!$test"]
          deny:
            - {pkg: net, desc: the host owns the network}
            - {pkg: os, desc: use the vfs.FS of the configuration}
            - {pkg: crypto/rand, desc: use the Rand of the configuration}
            - {pkg: github.com/tomcast/tomcast/internal/mesh, desc: use driver.Link}
            - {pkg: github.com/tomcast/tomcast/transport, desc: use driver.Link}
        storage-is-below-driver:
          files: ["**/internal/storage/**", "!$test"]
          deny:
            - {pkg: github.com/tomcast/tomcast/internal/driver, desc: the driver depends on storage}
            - {pkg: github.com/tomcast/tomcast/internal/mesh, desc: storage has no network access}
            - {pkg: github.com/tomcast/tomcast/internal/protocol/wire, desc: storage builds no frames}
            - {pkg: github.com/tomcast/tomcast/transport, desc: storage has no network access}
        client-links-no-node:
          list-mode: strict
          files: ["**/internal/httpapi/*.go", "**/internal/httpapi/client/*", "**/tomcast/client/*", "!$test"]
          allow:
            - $gostd
            - github.com/tomcast/tomcast/clock$
            - github.com/tomcast/tomcast/internal/httpapi$
            - github.com/tomcast/tomcast/internal/httpapi/client$
        library-has-no-cli:
          list-mode: lax
          files:
            - "${config-path}/clock/**"
            - "${config-path}/replica/**"
            - "${config-path}/tomcast/**"
            - "${config-path}/transport/**"
            - "${config-path}/internal/{driver,httpapi,mesh,statemachine,storage}/**"
            - "!$test"
          allow:
            - github.com/tomcast/tomcast/internal/cli/credentials$ # clients read the same files as the commands
          deny:
            - {pkg: github.com/tomcast/tomcast/internal/cli, desc: only commands parse flags and write to a terminal}
            - {pkg: github.com/tomcast/tomcast/internal/demo, desc: only commands run the demo}
            - {pkg: github.com/tomcast/tomcast/internal/lab, desc: only commands run the lab}
            - {pkg: github.com/alecthomas/kong, desc: only commands parse flags}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: take the time as a parameter, so that the simulator controls it
        - pattern: ^rand\.(N|U?[iI]nt(32|64)?N?|Float(32|64)|ExpFloat64|NormFloat64|Perm|Shuffle)$
          msg: use the Rand of the configuration, so that a seed repeats
        - pattern: ^(fmt\.(Print|Scan).*|print|println)$
          msg: report an event instead
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path-except: ^(clock|tomcast/order|internal/(codec|driver|protocol))/
      - linters: [forbidigo]
        path: _test\.go$
formatters:
  enable:
    - gofmt
