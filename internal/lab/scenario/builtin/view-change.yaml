title: A view change rescues the group
about: >
  The same crash, but the survivors are a majority, and form a new view without
  Seoul. They pool what they hold and deliver it in timestamp order, so New York
  gets o after all. Then ordering goes on, with m.
processes: [San Francisco, New York, Seoul]
updates:
  - {name: o, by: P3, deposit: 50}
  - {name: n, by: P2, interest: 1%, at: 2}
  - {name: m, by: P1, deposit: 100, at: 7}
delays:
  - {from: P3, to: P2, ticks: 5}
crashes:
  - {process: P3, at: 2}
view-change-after: 4
