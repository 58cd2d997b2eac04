title: An ack overtakes its update
about: >
  The link from San Francisco to Seoul is slow, so New York's ack of m reaches
  Seoul before m does. No link reordered anything. Seoul must keep that ack,
  because it will not be sent again.
processes: [San Francisco, New York, Seoul]
updates:
  - {name: m, by: P1, deposit: 100}
delays:
  - {from: P1, to: P3, ticks: 4}
