"""Give a model its weights as a checkpoint would, and tell what that leaves out of date."""

import torch
from torch import nn

from kprobe.wire.nested import tensors_in
from kprobe.wire.weights import named_state, unsaved_buffers

_LOADING_METHODS = ("load_state_dict", "_load_from_state_dict")


def has_loader(model: nn.Module) -> bool:
    return any(
        module._load_state_dict_pre_hooks
        or module._load_state_dict_post_hooks
        or any(not str(getattr(module, name).__module__).startswith("torch.") for name in _LOADING_METHODS)
        for module in model.modules()
    )


class WeightLoader:
    def __init__(self, model: nn.Module) -> None:
        self._model, self._reshapes = model, not has_loader(model)
        self.unloaded: tuple[str, ...] = ()
        """The tensors outside its state that the last load left as they were."""

    def load(self, weights: dict[str, torch.Tensor]) -> tuple[str, ...]:
        """Returns the names that the model did not take."""
        model, state, unsaved = self._model, named_state(self._model), unsaved_buffers(self._model)
        before = {name: (tensor, tensor._version) for name, tensor in self._held().items()}
        checkpoint = {name: self._shaped_as(state.get(name), value) for name, value in weights.items()}
        with torch.no_grad():
            for name in unsaved & checkpoint.keys() & state.keys():
                state[name].copy_(checkpoint.pop(name))
        # An override need not take `strict`, and a hook may rename what it is given.
        is_whole = checkpoint.keys() == model.state_dict().keys()
        outcome = model.load_state_dict(checkpoint) if is_whole else model.load_state_dict(checkpoint, strict=False)
        self.unloaded = tuple(
            name
            for name, tensor in self._held().items()
            if name in before and before[name][0] is tensor and before[name][1] == tensor._version
        )
        return tuple(getattr(outcome, "unexpected_keys", ()))

    def _shaped_as(self, target: torch.Tensor | None, value: torch.Tensor) -> torch.Tensor:
        """A matched weight may have other dimensions. A model's own loader expects the reference's."""
        if target is None or target.numel() != value.numel() or not (self._reshapes or target.dim() != value.dim()):
            return value
        return value.reshape(target.shape)

    def _held(self) -> dict[str, torch.Tensor]:
        """Views of its weights follow them, and so are left out."""
        unsaved, state = unsaved_buffers(self._model), named_state(self._model)
        attributes = {
            f"{prefix}.{name}".removeprefix("."): tensor
            for prefix, module in self._model.named_modules()
            for name, value in vars(module).items()
            if name not in ("_parameters", "_buffers", "_flat_weights")
            for tensor in tensors_in(value)
        }
        saved = {_address(tensor) for name, tensor in state.items() if name not in unsaved}
        held = attributes | {name: state[name] for name in unsaved & state.keys()}
        return {name: each for name, each in held.items() if not each.is_inference() and _address(each) not in saved}


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)
