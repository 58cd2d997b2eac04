title: Counting a majority of acks diverges
about: >
  To avoid waiting for Seoul, each site delivers once two of the three have acked.
  The fast sites deliver m before Seoul's earlier o arrives. Seoul delivers o first.
processes:
  - {name: San Francisco, clock: 2}
  - New York
  - Seoul
rule: majority
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: o, by: P3, interest: 1%}
delays:
  - {from: P3, ticks: 8}
  - {to: P3, ticks: 8}
