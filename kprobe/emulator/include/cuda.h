// The driver API is not emulated.
#pragma once
#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION 12080
