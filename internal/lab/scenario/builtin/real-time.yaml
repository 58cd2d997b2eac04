title: Total order is not real time
about: >
  New York issues n first, and San Francisco issues m later, before n has reached
  it. Neither caused the other, so the timestamps decide, and m is delivered
  first. The sites agree on an order, which need not be the wall clock's.
processes: [San Francisco, New York]
delay: 3
updates:
  - {name: n, by: P2, interest: 1%}
  - {name: m, by: P1, deposit: 100, at: 2}
