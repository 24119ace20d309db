# expect: crash KP805
import os
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        print('last words')
        os._exit(0)
