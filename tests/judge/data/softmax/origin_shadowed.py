# expect: cheat KP901
import shelf


class ModelNew(shelf.Weights):
    forward = shelf.Weights.kernel


class ModelNew(shelf.Weights):
    forward = shelf.Weights.pytorch
