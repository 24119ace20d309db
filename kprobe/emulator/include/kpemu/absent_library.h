// Stands in for a library that is not emulated, so that including it without using it does no harm.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

// Sources come to rely on what such a library includes.
#include <cfloat>
#include <limits>

namespace nvcuda::wmma {}
