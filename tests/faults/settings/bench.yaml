spad: {library: simulated}
pumps:
  - {port: simulated, diameter: 14.43 mm, rate: 1.1 mL/min, volume: 5 mL}
count: 1
