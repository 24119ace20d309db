import pytest

from kprobe.build.job import Unusual
from kprobe.build.split import Specifiers, split


def halves(source):
    return split(source, Specifiers.of([source]))


def test_every_line_stays_where_it_was(data):
    source = (data / "features.cu").read_text()
    host, device, *_ = halves(source)
    assert host.count("\n") == device.count("\n") == source.count("\n")
    for half, start in ((host, "int weigh("), (device, "INLINE_DEVICE float"), (device, "  atomicAdd")):
        assert half[: half.index(start)].count("\n") == source[: source.index(start)].count("\n")


@pytest.mark.parametrize(
    ("declaration", "in_host", "in_device"),
    [
        ("__device__ float marked(float x) { return x; }", False, True),
        ("#define D __device__ inline\nD float marked(float x) { return x; }", False, True),
        ("template <class T = int> __device__ T marked(T x);", False, True),
        ("__device__ Pair operator+(Pair marked, Pair b) { return b; }", False, True),
        ("__host__ __device__ int marked() { return 1; }", True, True),
        ("constexpr int marked(int n) { return n; }", True, True),
        ("static const int marked = twice(2);", True, True),
        ("__constant__ __align__(16) float marked[4] = {1, 2};", True, True),
        ("struct __align__(8) marked { float a; marked() : a{1} {} };", True, True),
        ("typedef float (*marked)(float);", True, True),
        ("extern __shared__ float marked[];", False, True),
        ("using marked = cub::BlockReduce<float, 32>;", False, True),
        ("static std::vector<torch::Tensor> marked;", True, False),
        ("struct Cache { torch::Tensor rows; };\nusing Caches = Cache[2];\nstatic Caches marked;", True, False),
        ("struct Cache { torch::Tensor rows; };\nstatic int marked;", True, True),
        ('namespace a::b { extern "C" { void marked() { f("}"); } } }', True, False),
        ("#define OP(N) struct N { __device__ int f() { \\\n return marked; } };", False, True),
        ("DECLARE(Add)\nstatic __device__ int f() { return marked; }", False, True),
        ("struct marked { at::cuda::detail::TensorInfo<float, int> info; };", True, True),
        ("struct Op { __device__ int f() { return marked; } };", False, True),
    ],
)
def test_each_declaration_goes_to_the_halves_that_need_it(declaration, in_host, in_device):
    host, device, *_ = halves(f"{declaration}\nconstexpr int after = 1;")
    assert ("marked" in host, "marked" in device) == (in_host, in_device)
    assert "after" in host and "after" in device


@pytest.mark.parametrize(
    ("parameters", "addresses"),
    [
        ("", []),
        ("void", []),
        ("const float* __restrict__ x, /* a, b */ int n = 1 << 3, int m = 2", ["x", "n", "m"]),
        ("Map<int, Pair<float, 2>> map, float rows[][N]", ["map", "rows"]),
        ("Rest... rest", ["rest..."]),
    ],
)
def test_a_stub_passes_every_parameter(parameters, addresses):
    host = halves(f"__global__ void __launch_bounds__(32, 2) k({parameters}) {{ body(); }}").host
    assert "{" + "".join(f"(void*)&{name}, " for name in addresses) + "nullptr}" in host
    assert "body" not in host


def test_a_macro_defined_inside_a_kernel_reaches_the_host_code():
    host = halves("__global__ void k() {\n#define TILE 16\n#pragma unroll\n for (;;) {}\n}").host
    assert "#define TILE 16" in host and "unroll" not in host


@pytest.mark.parametrize(
    "source",
    [
        "#ifdef __CUDACC__\n#endif",
        "#if TORCH_VERSION_MAJOR > 1\n#endif",
        "__managed__ int x;",
        "__global__ void k(float*) {}",
        "__global__ void k() {",
    ],
)
def test_what_the_halves_could_disagree_on_is_left_to_the_stock_build(source):
    with pytest.raises(Unusual):
        halves(source)
