#pragma once
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

#include <utility>

namespace at::cuda {

// A graph keeps all of its tensors, so there is nothing for graphs to share.
using MempoolId_t = std::pair<unsigned long long, unsigned long long>;
inline MempoolId_t graph_pool_handle() { return {}; }

class CUDAGraph {
 public:
  CUDAGraph(bool = false) {}
  CUDAGraph(const CUDAGraph&) = delete;
  ~CUDAGraph() { reset(); }

  void capture_begin(MempoolId_t = {}, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    TORCH_CHECK(!executable_, "This CUDAGraph instance already owns a captured graph.");
    stream_ = getCurrentCUDAStream();
    TORCH_CHECK(stream_, "CUDA graphs must be captured on a non-default stream.");
    C10_CUDA_CHECK(cudaStreamBeginCapture(stream_, mode));
  }

  void capture_end() {
    cudaGraph_t graph;
    C10_CUDA_CHECK(cudaStreamEndCapture(stream_, &graph));
    C10_CUDA_CHECK(cudaGraphInstantiateWithFlags(&executable_, graph, 0));
    cudaGraphDestroy(graph);
  }

  void replay() {
    TORCH_CHECK(executable_, "Called CUDAGraph::replay without a preceding successful capture.");
    C10_CUDA_CHECK(cudaGraphLaunch(executable_, getCurrentCUDAStream()));
  }

  void instantiate() {}
  void reset() { cudaGraphExecDestroy(std::exchange(executable_, nullptr)); }
  MempoolId_t pool() const { return {}; }

 private:
  cudaStream_t stream_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace at::cuda
