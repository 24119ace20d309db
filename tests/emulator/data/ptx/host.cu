#include <cuda.h>
#include <cublasLt.h>
#include <cublas_v2.h>

__global__ void add_one(float* x) { x[threadIdx.x] += 1; }

extern "C" int replay(float* x, int times) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(x, 0, sizeof(float), stream);
  add_one<<<1, 2, 0, stream>>>(x);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  cudaGraphDestroy(graph);
  while (times--) cudaGraphLaunch(executable, nullptr);
  return cudaGetLastError();
}

// In PyTorch's terms, out = 2 x w' + out for each of two batches: x is 3 x 4, and w is 5 x 4.
extern "C" int linear(float* out, const float* x, const float* w, int pitch) {
  const float two = 2, one = 1;
  cublasHandle_t handle;
  cublasCreate(&handle);
  return cublasSgemmStridedBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, 5, 3, 4, &two, w, 4, 0, x, pitch, 12, &one, out, 5, 15, 2);  // here
}

extern "C" int linear_with_epilogue(float* out, const float* x, const float* w, const float* bias) {
  const float one = 1, zero = 0;
  const cublasOperation_t transposed = CUBLAS_OP_T;
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t of_w, of_x, of_out;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
  cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
  cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
  cublasLtMatrixLayoutCreate(&of_w, CUDA_R_32F, 4, 5, 4);
  cublasLtMatrixLayoutCreate(&of_x, CUDA_R_32F, 4, 3, 4);
  cublasLtMatrixLayoutCreate(&of_out, CUDA_R_32F, 5, 3, 5);
  return cublasLtMatmul(handle, product, &one, w, of_w, x, of_x, &zero, out, of_out, out, of_out, nullptr, nullptr, 0, nullptr);
}

// Writes a module's own variable to `out`. Returns what the driver says of a kernel that is not there.
extern "C" int load_and_launch(const char* ptx, int* out) {
  CUmodule module;
  CUfunction function;
  CUdeviceptr variable;
  const int seven = 7;
  void* arguments[] = {&out};
  if (cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&function, module, "tell")) return -1;
  cuModuleGetGlobal(&variable, nullptr, module, "held");
  cuMemcpyHtoD(variable, &seven, sizeof seven);
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  return cuModuleGetFunction(&function, module, "absent");
}
