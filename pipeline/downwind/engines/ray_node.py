"""`ray start` for the chart's pods, as quiet as a local run's Ray."""

import os

from downwind.engines.network import quiet_ray

if __name__ == "__main__":
    quiet_ray(os.environ["POD_IP"])
    from ray.scripts.scripts import start

    start()
