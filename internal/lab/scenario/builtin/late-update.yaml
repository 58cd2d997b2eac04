title: A high-priority update arrives late
about: >
  Seoul receives n and acks it, knowing nothing of the earlier m. It cannot
  deliver n, because San Francisco holds its ack. When m arrives at last, it goes
  to the head of the queue.
processes: [San Francisco, New York, Seoul]
updates:
  - {name: m, by: P1, deposit: 100}
  - {name: n, by: P2, interest: 1%}
delays:
  - {update: m, to: P3, ticks: 4}
