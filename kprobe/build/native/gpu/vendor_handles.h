// Stands in for a vendor library's header that this machine lacks, far enough for PyTorch's CUDA headers to parse.
#pragma once

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

typedef struct cublasContext* cublasHandle_t;
typedef struct cublasLtContext* cublasLtHandle_t;
typedef struct cusparseContext* cusparseHandle_t;
typedef struct cusolverDnContext* cusolverDnHandle_t;
typedef int cublasStatus_t, cusparseStatus_t, cusolverStatus_t;
