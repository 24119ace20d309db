"""Give a GPU's memory back, for other processes to use."""

import gc

import torch

_WORTH_COLLECTING_BYTES = 128 << 20


def release_gpu_memory() -> None:
    if torch.cuda.memory_allocated() > _WORTH_COLLECTING_BYTES:
        gc.collect()  # a caught exception leaves its frames' tensors in a cycle
    torch.cuda.empty_cache()
