from pathlib import Path

import docker

ROOT = Path(__file__).parents[2]


def debian_image():
    stand_in = "sweepyard-debian:bookworm"
    return stand_in if docker.from_env().images.list(stand_in) else "debian:bookworm-slim"
