title: Comparing bare IDs deadlocks
about: >
  Here condition 2 reads "my ID is greater than the sender's". San Francisco's
  clock is ahead, so n is earlier than m. Yet San Francisco holds its ack of n
  for the sake of m, which is queued behind n.
processes:
  - {name: San Francisco, clock: 4}
  - New York
rule: bare-id
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
