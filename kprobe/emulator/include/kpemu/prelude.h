// What nvcc makes visible in every CUDA source: the runtime API and the device's built-in functions.
#pragma once

#define KPEMU_CUDACC 1
#ifndef KPEMU_CUDA_ARCH
#define KPEMU_CUDA_ARCH 900
#endif

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <cuda_runtime.h>
// Under nvcc, it is PyTorch's headers that include these two. They take a tenth of a small build.
#ifndef KPEMU_WITHOUT_SMALL_FLOATS
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#include <kpemu/atomics.h>
#include <kpemu/conversions.h>
#include <kpemu/intrinsics.h>
#include <kpemu/math.h>
#include <kpemu/threads.h>

// Inside a kernel, a failed assertion is a fault and not the end of the process.
#define __assert_fail kpemu_assert_fail
