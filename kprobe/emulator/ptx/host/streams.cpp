// Streams, events, and graphs that are captured from streams.
#include "api.h"
#include "runtime/graphs.h"

using namespace kpemu;
using namespace kpemu::ptx;
using graphs::Graph;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) { return *stream = kpemu_create_stream(!(flags & cudaStreamNonBlocking)), cudaSuccess; }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) { return cudaStreamCreateWithFlags(stream, flags); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) { return *least = 0, *greatest = -5, cudaSuccess; }
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID, const cudaStreamAttrValue*) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) { return kpemu_wait_event(stream, event), cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return graphs::capturing(stream) ? failure(cudaErrorStreamCaptureUnsupported) : (kpemu_synchronize_stream(stream), cudaSuccess);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = kpemu_create_event(), cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return kpemu_destroy_event(event), cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return kpemu_record_event(event, stream), cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return kpemu_synchronize_event(event), cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
// Emulated time means nothing. A constant keeps a candidate's own tuning repeatable.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return *milliseconds = 1, cudaSuccess; }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (!stream) return failure(cudaErrorStreamCaptureUnsupported);
  return kpemu_begin_capture(stream) ? cudaSuccess : failure(cudaErrorIllegalState);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return (*graph = reinterpret_cast<cudaGraph_t>(kpemu_end_capture(stream))) ? cudaSuccess : failure(cudaErrorIllegalState);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return *status = graphs::capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  if (!graph) return failure(cudaErrorInvalidValue);
  return *executable = reinterpret_cast<cudaGraphExec_t>(new Graph(*reinterpret_cast<Graph*>(graph))), cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* info) {
  if (!executable || !graph) return failure(cudaErrorInvalidValue);
  Graph &old = *reinterpret_cast<Graph*>(executable), &fresh = *reinterpret_cast<Graph*>(graph);
  *info = {old.size() == fresh.size() ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged, nullptr, nullptr};
  return info->result == cudaGraphExecUpdateSuccess ? (old = fresh, cudaSuccess) : failure(cudaErrorGraphExecUpdateFailure);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (!executable) return failure(cudaErrorInvalidValue);
  for (const graphs::Work& work : *reinterpret_cast<Graph*>(executable)) graphs::submit(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete reinterpret_cast<Graph*>(graph), cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return delete reinterpret_cast<Graph*>(executable), cudaSuccess; }
