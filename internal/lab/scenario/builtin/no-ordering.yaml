title: "No ordering: $1,111 against $1,110"
about: >
  Both sites hold $1,000. San Francisco deposits $100 while New York adds 1%
  interest. Each applies updates as they arrive, so each applies its own first.
processes: [San Francisco, New York]
rule: none
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
