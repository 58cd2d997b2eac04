title: One crash stalls everyone
about: >
  Seoul crashes when its deposit o has reached San Francisco but not New York.
  Delivery needs an ack from every member, so the two healthy sites wait for
  ever.
processes: [San Francisco, New York, Seoul]
updates:
  - {name: o, by: P3, deposit: 50}
  - {name: n, by: P2, interest: 1%, at: 2}
delays:
  - {from: P3, to: P2, ticks: 5}
crashes:
  - {process: P3, at: 2}
