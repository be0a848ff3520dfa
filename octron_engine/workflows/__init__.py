"""Work that spans the whole pipeline or the machine: the demo, check, doctor and the simulator."""
