"""The inputs of each call. The candidate gets copies, so that a change to them shows and harms no later call."""

from typing import Any

import torch

from kprobe.wire.messages import CallRequest, Patch
from kprobe.wire.nested import tensors_in
from kprobe.wire.tree import Tree
from kprobe.wire.values import put_together, same_bytes, storage_address, storage_bytes
from kprobe.worker.device import Device


class Arguments:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._slots: dict[int, tuple[Tree, list[torch.Tensor]]] = {}
        self._tree: Tree | None = None
        self._buffers: list[torch.Tensor] = []
        self.inputs: list[Any] = []
        self._originals: list[torch.Tensor] = []
        self._undo: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []

    def make_room(self, slot: int, tree: Tree) -> list[torch.Tensor]:
        self._revert_patches()
        self._slots.pop(slot, None)
        self._originals = []
        self._slots[slot] = tree, [self._device.allocate(size) for size in tree.storage_sizes]
        return self._slots[slot][1]

    def prepare(self, call: CallRequest) -> list[Any]:
        self._revert_patches()
        tree, self._originals = self._slots[call.slot]
        if call.patches:
            originals = put_together(tree, self._originals)
            for patch in call.patches:
                self._apply(patch, originals[patch.input].view(-1))
        if not call.same_buffers or tree != self._tree:
            # The last buffers are still held here, so the new ones cannot get their addresses.
            self._buffers = [self._device.allocate(size) for size in tree.storage_sizes]
            self._tree, self.inputs = tree, put_together(tree, self._buffers)
        for buffer, original in zip(self._buffers, self._originals, strict=True):
            buffer.copy_(original)
        for tensor in tensors_in(self.inputs):
            torch.autograd.graph.increment_version(tensor)  # as any in-place write by a real caller would
        given = list(self.inputs)
        for position, tensor in self.differentiable().items():
            tensor.requires_grad_(call.gradients)
            if position in call.writable:
                with torch.enable_grad():
                    given[position] = tensor.clone()
        return given

    def take_back(self, given: list[Any]) -> None:
        """What the call wrote to the clones among `given` counts as written to the inputs."""
        with torch.no_grad():
            for own, other in zip(self.inputs, given, strict=True):
                if own is not other and own.shape == other.shape:
                    own.copy_(other)

    def differentiable(self) -> dict[int, torch.Tensor]:
        return {
            index: value
            for index, value in enumerate(self.inputs)
            if isinstance(value, torch.Tensor) and value.is_floating_point()
        }

    def changed(self) -> tuple[int, ...]:
        """Which inputs differ from what the call was given."""
        assert self._tree is not None
        pairs = zip(self._buffers, self._originals, strict=True)
        dirty = {original.data_ptr() for buffer, original in pairs if not same_bytes(buffer, original)}
        if not dirty:
            return ()
        return tuple(
            index
            for index, value in enumerate(put_together(self._tree, self._originals))
            if any(storage_bytes(tensor).data_ptr() in dirty for tensor in tensors_in(value))
        )

    def _apply(self, patch: Patch, flat: torch.Tensor) -> None:
        # Each wait for a GPU that other workers share costs a time slice.
        positions = torch.tensor(patch.positions, device="cpu").to(flat.device, non_blocking=True)
        self._undo.append((flat, positions, flat[positions]))
        flat[positions] = torch.tensor(patch.values, dtype=flat.dtype, device="cpu").to(flat.device, non_blocking=True)

    def _revert_patches(self) -> None:
        while self._undo:
            flat, positions, values = self._undo.pop()
            flat[positions] = values


def holding(result: Any, inputs: list[Any], positions: tuple[int, ...]) -> tuple[int, ...]:
    """Those of the inputs at `positions` whose memory the result uses."""
    used = {storage_address(tensor) for tensor in tensors_in(result)} if positions else set()
    return tuple(each for each in positions if not used.isdisjoint(map(storage_address, tensors_in(inputs[each]))))
