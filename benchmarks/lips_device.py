"""LIPS on the device that JAX finds. Run it again under JAX_PLATFORMS=cpu to compare."""

import time

import jax
from lips_accuracy import evaluate

from slatecast.simulate import slates

if __name__ == "__main__":
    world = slates(world_seed=1_000)
    for run in ("compiling", "compiled"):
        start = time.perf_counter()
        points = evaluate(world, "lips").paths[0].points
        seconds = time.perf_counter() - start
        values = " ".join(f"{point.estimate.value:.5f}" for point in points)
        print(f"{jax.devices()[0].device_kind}, {run}: {seconds:.1f} s, the path is {values}")
