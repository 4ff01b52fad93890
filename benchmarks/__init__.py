"""Speed and memory, as ratios within one run on loopback. `make bench` runs them all, `make bench ONLY=peers` one."""
