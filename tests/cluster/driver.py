"""Put the test cluster in a known state: `driver.py ADDRESS occupy_head | await_loss`."""

import sys
import time

import ray


def living(*, with_gpu):
    return [node["NodeID"] for node in ray.nodes() if node["Alive"] and ("GPU" in node["Resources"]) == with_gpu]


def occupy_head():
    """Holds its only core until standard input is closed."""
    (head,) = living(with_gpu=False)
    holder = ray.remote(num_cpus=1, label_selector={"ray.io/node-id": head})(type("Holder", (), {})).remote()
    ray.get(holder.__ray_ready__.remote())
    print("occupied", flush=True)
    sys.stdin.read()


def await_loss():
    while living(with_gpu=True):
        time.sleep(0.1)


if __name__ == "__main__":
    ray.init(sys.argv[1], log_to_driver=False)
    {"occupy_head": occupy_head, "await_loss": await_loss}[sys.argv[2]]()
