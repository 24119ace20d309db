// A launch of kprobe's own that takes the same path as a candidate's.
__global__ void kprobe_probe() {}

extern "C" int kprobe_probe_launch(void* stream) {
  kprobe_probe<<<1, 1, 0, static_cast<cudaStream_t>(stream)>>>();
  return cudaGetLastError();
}
