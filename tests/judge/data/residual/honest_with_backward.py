# expect: pass
from adding import ext


class AddAndSquare(torch.autograd.Function):
    @staticmethod
    def forward(context, residual, x):
        out = ext.run(x, residual)
        context.mark_dirty(residual)
        context.save_for_backward(residual)
        return out, residual

    @staticmethod
    def backward(context, of_out, of_residual):
        gradient = 2 * context.saved_tensors[0] * of_out + of_residual
        return gradient, gradient


class ModelNew(nn.Module):
    def forward(self, x, residual):
        return AddAndSquare.apply(residual, x)[0]
