title: Post-dated acks save a hop
about: >
  San Francisco acks n at once, but says that the ack counts only where m has
  arrived. Sorting then puts m first. Both updates are delivered one round trip
  after they were sent. This is tomcast's default rule.
processes: [San Francisco, New York]
rule: post-dated
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
