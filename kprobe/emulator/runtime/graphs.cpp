#include "graphs.h"

#include <map>
#include <mutex>
#include <stdexcept>

namespace kpemu::graphs {
namespace {

std::mutex mutex;
std::map<cudaStream_t, Graph*> captures;

// Python records PyTorch's operators and Triton's launches, whoever has begun the capture.
void (*tell_python)(Graph* graph, bool begins) = nullptr;
bool (*run_in_python)(uint64_t number, cudaStream_t stream) = nullptr;

}  // namespace

Graph* capturing(cudaStream_t stream) {
  const std::lock_guard lock(mutex);
  const auto capture = captures.find(stream);
  return capture == captures.end() ? nullptr : capture->second;
}

void submit(cudaStream_t stream, Work work) {
  if (Graph* graph = capturing(stream)) return graph->push_back(std::move(work));
  work(stream);
}

void join(cudaStream_t stream, Graph* graph) {
  const std::lock_guard lock(mutex);
  for (const auto& capture : captures) {
    if (capture.second == graph) return void(captures.emplace(stream, graph));
  }
}

}  // namespace kpemu::graphs

using namespace kpemu::graphs;

// Null if the stream is being captured already.
Graph* kpemu_begin_capture(cudaStream_t stream) {
  if (capturing(stream)) return nullptr;
  Graph* graph = new Graph;
  {
    const std::lock_guard lock(mutex);
    captures[stream] = graph;
  }
  if (tell_python) tell_python(graph, true);
  return graph;
}

Graph* kpemu_end_capture(cudaStream_t stream) {
  Graph* graph = capturing(stream);
  if (graph && tell_python) tell_python(graph, false);
  const std::lock_guard lock(mutex);
  for (auto capture = captures.begin(); capture != captures.end();) {
    capture = capture->second == graph ? captures.erase(capture) : std::next(capture);
  }
  return graph;
}

KPEMU_API void kpemu_share_graphs(decltype(tell_python) tell, decltype(run_in_python) run) { tell_python = tell, run_in_python = run; }

KPEMU_API Graph* kpemu_capturing_graph(cudaStream_t stream) { return capturing(stream); }

KPEMU_API void kpemu_add_python_work(Graph* graph, uint64_t number) {
  graph->push_back([number](cudaStream_t stream) {
    if (!run_in_python(number, stream)) throw std::runtime_error("an operator of a CUDA graph has failed");
  });
}

KPEMU_API void kpemu_destroy_graph(Graph* graph) { delete graph; }

// False if a launch was cut short, or Python's work has failed.
KPEMU_API bool kpemu_run_graph(const Graph* graph, cudaStream_t stream) {
  try {
    for (const Work& work : *graph) submit(stream, work);
  } catch (const std::runtime_error&) {
    return false;
  }
  return true;
}
