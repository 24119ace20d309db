- id: kprobe
  name: kprobe lint
  description: Find faults in GPU kernels without building them.
  entry: kprobe lint
  # pre-commit's own environment would download a torch that the checker never imports.
  language: system
  files: \.(py|cu|cuh)$
  require_serial: true
