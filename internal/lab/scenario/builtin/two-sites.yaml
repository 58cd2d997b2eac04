title: Two sites, one account
about: >
  Both sites hold $1,000. San Francisco deposits $100 (m) while New York adds 1%
  interest (n). The clocks tie, so the smaller ID wins: San Francisco holds its
  ack of n until m is delivered.
processes: [San Francisco, New York]
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
