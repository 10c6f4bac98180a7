# Gives inference an NVIDIA GPU. Needs x64 Linux, a driver for CUDA 13 and the NVIDIA Container Toolkit.
#
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  inference:
    build: { target: cuda }
    # A name of its own, or the CPU's image would be reused.
    image: stepwell-inference-cuda
    pull_policy: build
    environment:
      # Not `auto`, which would use the CPU without a word if the card could not be reached.
      STEPWELL_DEVICE: ${STEPWELL_DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu, compute, utility] }
