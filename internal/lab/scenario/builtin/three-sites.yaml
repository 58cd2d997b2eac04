title: Three sites at once
about: >
  Seoul joins in with a deposit of its own (o). Until m is delivered, n can
  gather only two acks and o only one. Each delivery frees the next held ack.
processes: [San Francisco, New York, Seoul]
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
  - {name: o, by: P3, deposit: 50}
