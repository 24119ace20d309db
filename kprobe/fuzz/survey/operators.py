"""Classes of PyTorch operators, by what they do to the values that pass through them."""

CASTS = frozenset(
    {"to", "type", "type_as", "float", "double", "half", "bfloat16", "long", "int", "short", "byte", "char"}
    | {"cuda", "cpu", "clone", "contiguous", "detach", "requires_grad", "data", "pin_memory", "as_tensor"}
)
AFFINE = frozenset({"add", "sub", "mul", "div", "truediv", "neg"})
TRANSPOSES = frozenset({"t", "T", "mT", "transpose", "permute"})
REARRANGING = TRANSPOSES | frozenset(
    {"view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "expand_as", "repeat"}
    | {"movedim", "flip", "roll", "tile", "repeat_interleave", "narrow"}
    | {"getitem", "setitem", "copy", "cat", "concat", "stack", "split", "chunk", "unbind", "pad", "pad_sequence"}
)
CLAMPS = frozenset({"clamp", "clamp_min", "clamp_max", "clip", "abs", "round", "ceil", "floor"})
# They give their result the same structure whatever finite values they are given.
SELF_ENFORCING = frozenset(
    {"triu", "tril", "diag", "diag_embed", "fill_diagonal", "masked_fill", "where", "sort", "softmax", "log_softmax"}
    | {"abs", "relu", "sigmoid", "tanh", "softplus", "logsigmoid", "clamp", "clamp_min", "clamp_max", "clip"}
    | {"sin", "cos", "neg", "mul", "complex"}
)
CHOICES = frozenset({"topk", "argmax", "argmin"})
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "less", "greater", "less_equal", "greater_equal"})
INDEXING = frozenset(
    {"gather", "index_select", "embedding", "embedding_bag", "take", "take_along_dim", "scatter", "scatter_add"}
    | {"scatter_reduce", "index_add", "index_put", "index_copy", "one_hot", "cross_entropy", "nll_loss"}
)
