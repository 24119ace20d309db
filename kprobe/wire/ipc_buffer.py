"""GPU memory shared through CUDA IPC. It is allocated apart: a block of torch's allocator may hold the answer."""

import ctypes
from functools import cache

import torch

IPC_BUFFER_BYTES = 256 << 20
_LAZY_ENABLE_PEER_ACCESS = 1


class NoIpcError(Exception):
    """This machine cannot share GPU memory between processes, as under WSL2."""


class _Handle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


@cache
def _driver() -> ctypes.CDLL:
    torch.cuda.synchronize()  # makes the context current
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise NoIpcError(f"{name} failed with error {status}")


class _Mapping:
    """Owns one device pointer, for as long as a tensor refers to it."""

    def __init__(self, pointer: ctypes.c_uint64, release: str) -> None:
        self._pointer, self._release = pointer, release
        self.__cuda_array_interface__ = {
            "shape": (IPC_BUFFER_BYTES,),
            "typestr": "|u1",
            "data": (pointer.value, False),
            "version": 2,
        }

    def __del__(self) -> None:
        getattr(_driver(), self._release)(self._pointer)


def create_ipc_buffer() -> tuple[torch.Tensor, bytes]:
    pointer, handle = ctypes.c_uint64(), _Handle()
    _call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(IPC_BUFFER_BYTES))
    ipc_buffer = torch.as_tensor(_Mapping(pointer, "cuMemFree_v2"), device="cuda").zero_()
    torch.cuda.synchronize()
    _call("cuIpcGetMemHandle", ctypes.byref(handle), pointer)
    return ipc_buffer, bytes(handle)


def open_ipc_buffer(handle: bytes) -> torch.Tensor:
    pointer = ctypes.c_uint64()
    _call("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), _Handle.from_buffer_copy(handle), _LAZY_ENABLE_PEER_ACCESS)
    return torch.as_tensor(_Mapping(pointer, "cuIpcCloseMemHandle"), device="cuda")
