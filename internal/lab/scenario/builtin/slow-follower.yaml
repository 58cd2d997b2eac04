title: A slow member becomes a follower
about: >
  The fast sites form a view without Seoul, and stop waiting for it. Seoul follows:
  it forwards o to San Francisco for a new timestamp, and is sent each delivery in order.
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
exclusions:
  - {process: P3, at: 3}
