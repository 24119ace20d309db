"""The objects of `torch.nn`: their weights, their settings, and what calling them yields."""

import re

from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import MISSING, Data, Foreign, Items, Mark, Method, PyInstance, Value, truth

_CONVOLUTION = re.compile(r"torch\.nn\.Conv(Transpose)?([123])d")
_WEIGHTED = re.compile(
    r"torch\.nn\.(?:Conv|Linear|Bilinear|Embedding|LayerNorm|GroupNorm|BatchNorm|InstanceNorm|RMSNorm|PReLU)\w*"
)
_RETURNS_SEVERAL = re.compile(r"torch\.nn\.(?:LSTM|GRU|RNN|Multihead|Identity|Adaptive|Max|Fractional|utils|Data)")
_SETTINGS = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "bias")
_TRANSPOSED_SETTINGS = (*_SETTINGS[:5], "output_padding", "groups", "bias", "dilation")
_PER_AXIS = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1, "output_padding": 0}


def make(name: str, call: PyCall) -> Foreign:
    layer = Foreign(name, [*call.arguments, *call.keywords.values()])
    settings = dict(call.keywords)
    if convolution := _CONVOLUTION.fullmatch(name):
        settings.update(zip(_TRANSPOSED_SETTINGS if convolution[1] else _SETTINGS, call.arguments, strict=False))
        for key, default in _PER_AXIS.items():
            value = settings.get(key, Data() if call.is_open else default)
            layer.attributes[key] = (value,) * int(convolution[2]) if type(value) is int else value
    elif name == "torch.nn.Linear":
        settings.update(zip(("in_features", "out_features", "bias"), call.arguments, strict=False))
    for key in ("in_channels", "out_channels", "groups", "in_features", "out_features", "eps"):
        if key in settings:
            layer.attributes[key] = settings[key]
    if "InstanceNorm" in name and len(call.arguments) == 1 and not call.is_open:
        settings.setdefault("affine", False)
        if truth(settings.get("track_running_stats", False)) is False:
            layer.attributes.update(running_mean=None, running_var=None)
    if _WEIGHTED.fullmatch(name):
        _add_weights(
            layer,
            settings,
            is_plain=not call.is_open and (len(call.arguments) < 3 - ("Instance" in name) or "Norm" not in name),
        )
    return layer


def _add_weights(layer: Foreign, settings: dict[str, Value], *, is_plain: bool) -> None:
    is_affine = truth(settings.get("affine", settings.get("elementwise_affine", True))) if is_plain else None
    for key, is_there in (("weight", is_affine), ("bias", is_affine and truth(settings.get("bias", True)))):
        weight = Data("tensor" if is_there else "")
        weight.mark, weight.label = Mark.WEIGHT, key
        weight.dtype = "float32" if is_there and "dtype" not in settings else None
        layer.attributes[key] = None if is_there is False else weight
    layer.sources = [layer.sources, layer.attributes["weight"], layer.attributes["bias"]]


def attribute(layer: Foreign, name: str) -> Value:
    value = layer.attributes.get(name, MISSING)
    if value is MISSING and re.match(r"running_|.*(?:weight|bias)", name):
        value = layer.attributes[name] = Data("", (layer,))
        value.label = name
    return Method(name, layer) if value is MISSING else value


def apply(layer: Foreign, call: PyCall) -> Data:
    inputs = [value for value in call.arguments if isinstance(value, Data)]
    is_tensor = layer.type.startswith("torch.nn.") and not _RETURNS_SEVERAL.match(layer.type)
    is_weighted = "weight" in layer.attributes
    result = Data("tensor" if is_tensor else "", (layer, call.arguments, call.keywords), () if is_weighted else inputs)
    if is_tensor and inputs and inputs[0].dtype == "float32":
        result.dtype = "float32"
    return result


def is_registered(value: Value) -> bool:
    """Whether `nn.Module` keeps it in its own tables when it is assigned as an attribute."""
    if isinstance(value, Foreign):
        return value.type.startswith("torch.nn.")
    if isinstance(value, PyInstance):
        return "torch.nn.Module" in value.type.foreign_bases()
    if isinstance(value, Items):
        return value.type != "list"
    return isinstance(value, Data) and value.mark == Mark.WEIGHT
