title: A held ack that is never sent
about: >
  This rule has only conditions 1 and 2. San Francisco rightly holds its ack of
  n, but does not come back to it once m is delivered, so n starves.
processes: [San Francisco, New York]
rule: no-condition-3
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
