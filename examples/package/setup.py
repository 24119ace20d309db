from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="tinyops",
    version="1.0",
    packages=["tinyops"],
    ext_modules=[CUDAExtension("tinyops._C", ["csrc/ops.cpp", "csrc/rms_norm.cu", "csrc/swiglu.cu"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
