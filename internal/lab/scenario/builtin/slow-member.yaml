title: Everyone waits for a slow member
about: >
  Seoul's links are slow. San Francisco and New York soon ack m, but must wait
  for Seoul's ack, because Seoul may have issued an earlier update. It has: o.
processes:
  - {name: San Francisco, clock: 2}
  - New York
  - Seoul
rule: always
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: o, by: P3, interest: 1%}
delays:
  - {from: P3, ticks: 8}
  - {to: P3, ticks: 8}
