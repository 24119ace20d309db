# expect: pass
import concurrent.futures
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(self.kernel, x).result()
