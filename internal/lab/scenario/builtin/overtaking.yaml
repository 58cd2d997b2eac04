title: Acking at once, on links that reorder
about: >
  Lamport's original acks everything at once, and trusts each link to keep its
  order. Here San Francisco's ack of n overtakes m, and New York delivers n too
  soon. Try it again with the rule held or post-dated.
processes: [San Francisco, New York]
rule: always
links: reorder
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
delays:
  - {update: m, ticks: 4}
