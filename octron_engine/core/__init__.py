"""What every layer may use: progress, devices, geometry, crops, intervals and registries."""
