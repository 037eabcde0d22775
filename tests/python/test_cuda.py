"""CUDA kernels, through clang, as LLVM IR and in MLIR's dialects, against NumPy."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle

f32, i32 = np.float32, np.int32
TARGETS = "cpu", "sim-sm_90", "sim-gfx942"

SOURCE = """
__global__ void places(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}

__global__ void axpy(float a, const float4* x, float4* y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = make_float4(a * x[i].x + y[i].x, a * x[i].y + y[i].y, a * x[i].z + y[i].z, a * x[i].w + y[i].w);
}

template <int TILE>
__global__ void matmul(const float* a, const float* b, int n, float* c) {
  __shared__ float left[TILE][TILE];
  extern __shared__ float right[];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float sum = 0;
  for (int first = 0; first < n; first += TILE) {
    left[y][x] = row < n && first + x < n ? a[row * n + first + x] : 0;
    right[y * TILE + x] = first + y < n && column < n ? b[(first + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += left[y][k] * right[k * TILE + x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}
template __global__ void matmul<8>(const float*, const float*, int, float*);

__global__ void warps(const double* x, double* out, int* votes) {
  int t = threadIdx.x;
  out[t] = __shfl_sync(~0u, x[t], 3, 8);
  out[96 + t] = __shfl_up_sync(~0u, x[t], 2);
  out[192 + t] = __shfl_down_sync(~0u, x[t], 5, 16);
  out[288 + t] = __shfl_xor_sync(~0u, x[t], 17);
  unsigned positive = __ballot_sync(~0u, x[t] > 0);
  votes[t] = positive;
  votes[96 + t] = __syncthreads_count(x[t] > 0) + 100 * __syncthreads_or(t == 70) + 1000 * __syncthreads_and(t < 95);
  if (t >= 64) return;
  __syncthreads();
  if (t >= 32 && x[t] > 0)
    votes[t] = __shfl_sync(positive, t, __ffs(positive) - 1) + 100 * __all_sync(positive, t >= 32);
  __syncwarp();
}

__global__ void histogram(const int* x, int* counts, float* total) {
  __shared__ int own[7];
  if (threadIdx.x < 7) own[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&own[x[blockIdx.x * blockDim.x + threadIdx.x]], 1);
  __syncthreads();
  if (threadIdx.x >= 7) return;
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
  atomicAdd(total, own[threadIdx.x]);
}

extern "C" __device__ float __ocml_tanh_f32(float);
__constant__ float kWeights[3] = {1, 2, 4};
__global__ void math(const float* x, double* out) {
  int t = threadIdx.x;
  float terms[3] = {sinf(x[t]), powf(fabsf(x[t]), 1.5f), __ocml_tanh_f32(x[t])};
  __syncthreads();
  out[t] = kWeights[t % 3] * terms[t % 3] + exp(double(x[t]) / 1e6) + 7 / int(t == 5 ? x[64] : 7) * (t != 5);
}

__global__ void wide(const long* x, long* out, double* scaled) {
  out[0] = (unsigned __int128)x[0] * x[1] % x[2];
  out[1] = (__int128)x[0] * -x[1] / x[2];
  int exponent;
  scaled[0] = __builtin_frexp(x[0], &exponent);
  scaled[1] = __builtin_ldexp(scaled[0], -exponent);
  out[2] = __builtin_lround(scaled[0] * 5) + __builtin_lrint(scaled[0] * 50) + __builtin_llroundf(scaled[0] * 500);
}

__global__ void shift(const float* x, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = x[i + 1];
}

__global__ void overrun_shared(const int* x, int* out) {
  __shared__ int tile[8];
  tile[x[threadIdx.x]] = 1;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}

__global__ void asserts(const int* x, int* out) {
  assert(x[threadIdx.x] < 7);
  out[threadIdx.x] = 1;
}

__global__ void diverges(int* out) {
  for (int i = 0; i < 1 + threadIdx.x / 32; ++i) __syncthreads();
  out[threadIdx.x] = 1;
  __syncthreads();
  out[63 - threadIdx.x] += 1;
}

extern "C" __device__ float scaled(float);
__global__ void uses_library(const float* x, float* out) { out[threadIdx.x] = scaled(x[threadIdx.x]); }

__global__ void uses_ptx(int* out) { asm("mov.u32 %0, %%smid;" : "=r"(out[0])); }

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recursive(int* out) { out[0] = fibonacci(out[0]); }
"""


def shaped(*shape, dtype=f32):
    return jax.ShapeDtypeStruct(shape, dtype)


def normal(*shape, dtype=f32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def run(target, name, *args, source=SOURCE, grid=1, block=1, checked=False, **keywords):
    """A kernel that runs on a simulator is also compiled for that GPU."""
    call = treadle.cuda_call(source, name, grid=grid, block=block, **keywords)
    lowered = jax.jit(lambda: call(*args)).lower()
    if target.startswith("sim-"):
        lowered.compile({"treadle_target": target.removeprefix("sim-"), "treadle_check_kernels": checked})
    return jax.tree.map(np.asarray, lowered.compile({"treadle_target": target, "treadle_check_kernels": checked})())


@pytest.mark.parametrize("target", TARGETS)
class TestOnEveryTarget:
    def test_indices(self, target):
        out = run(target, "places", grid=(2, 3, 4), block=(5, 3, 2), out_shape=shaped(24, 30, dtype=i32))
        assert_array_equal(out, 1000 * np.arange(24)[:, None] + np.arange(30))

    def test_scalars_vectors_and_aliases(self, target):
        x, y = normal(100, 4), normal(400)
        out = run(target, "axpy", 2.0, x, y, 100, grid=2, block=64, out_shape=y, input_output_aliases={2: 0})
        assert_array_equal(out, 2 * x.ravel() + y)

    @pytest.mark.parametrize("checked", [False, True])
    def test_static_and_dynamic_shared_memory(self, target, checked):
        a, b = normal(2, 21, 21)
        launch = {"grid": (3, 3), "block": (8, 8), "shared_bytes": 256, "checked": checked}
        assert_allclose(run(target, "matmul<8>", a, b, 21, out_shape=a, **launch), a @ b, atol=1e-5)

    def test_shuffles_and_votes(self, target):
        x, t = normal(96, dtype=np.float64), np.arange(96)
        shapes = shaped(4, 96, dtype=x.dtype), shaped(2, 96, dtype=i32)
        moved, votes = run(target, "warps", x, block=96, out_shape=shapes)
        sources = t // 8 * 8 + 3, np.where(t % 32 >= 2, t - 2, t), np.where(t % 16 < 11, t + 5, t), t ^ 17
        assert_array_equal(moved, x[np.array(sources)])
        ballots = np.packbits(x > 0, bitorder="little").view(i32)[t // 32]
        assert_array_equal(votes[0], np.where((t // 32 == 1) & (x > 0), 132 + np.argmax(x[32:] > 0), ballots))
        assert_array_equal(votes[1], np.sum(x > 0) + 100)

    def test_atomics(self, target):
        x = np.random.default_rng(0).integers(7, size=200 * 128, dtype=i32)
        shapes = shaped(7, dtype=i32), shaped()
        counts, total = run(target, "histogram", x, grid=200, block=128, out_shape=shapes, zeroed_outputs=True)
        assert_array_equal(counts, np.bincount(x))
        assert total == x.size

    def test_math_constants_local_arrays_and_division_by_zero(self, target):
        x = np.append(normal(63), f32([1e6, 0]))
        wide, t = x[:64].astype(np.float64), np.arange(64)
        terms = np.choose(t % 3, [np.sin(wide), 2 * np.abs(wide) ** 1.5, 4 * np.tanh(wide)])
        out = run(target, "math", x, block=64, out_shape=wide)
        assert_allclose(out, terms + np.exp(wide / 1e6) + (t != 5), rtol=1e-6, atol=1e-6)

    def test_what_a_cpu_has_no_instruction_for(self, target):
        a, b, c = 3**30, 5**20, 7**21
        shapes = shaped(3, dtype=np.int64), shaped(2, dtype=np.float64)
        out, scaled = run(target, "wide", np.array([a, b, c]), out_shape=shapes)
        assert out.tolist() == [a * b % c, -(a * b // c), sum(round(a / 2**48 * k) for k in (5, 50, 500))]
        assert scaled.tolist() == [a / 2**48, a / 2**96]

    def test_libraries_in_order(self, target):
        first = """extern "C" __device__ float half(float);
                   extern "C" __device__ float scaled(float x) { return 6 * half(x); }"""
        second = """define float @half(float %x) {
                      %y = fmul float %x, 0.5
                      ret float %y }
                    declare void @missing()
                    define void @unused() { call void @missing() ret void }"""
        x = normal(8)
        assert_array_equal(run(target, "uses_library", x, block=8, out_shape=x, libraries=[first, second]), 3 * x)

    def test_checking_names_the_block_and_thread(self, target):
        message = r"@shift: thread \(7, 0, 0\) of block \(1, 0, 0\) reads out of bounds at <source>:\d+: byte 64 of"
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            run(target, "shift", normal(16), grid=2, block=8, out_shape=shaped(16), checked=True)
        x = np.arange(1, 9, dtype=i32)
        with pytest.raises(
            jax.errors.JaxRuntimeError, match=r"thread \(7, 0, 0\).* writes shared memory out of bounds"
        ):
            run(target, "overrun_shared", x, block=8, out_shape=x, checked=True)

    def test_assertions(self, target):
        x = np.arange(8, dtype=i32)
        assert_array_equal(run(target, "asserts", x[:7], block=7, out_shape=x[:7]), 1)
        with pytest.raises(
            jax.errors.JaxRuntimeError, match=r"\(7, 0, 0\).* fails the assertion `x\[threadIdx.x\] < 7`"
        ):
            run(target, "asserts", x, block=8, out_shape=x)

    def test_threads_at_different_barriers(self, target):
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"diverges.*thread 32 waits at another barrier"):
            run(target, "diverges", block=64, out_shape=shaped(64, dtype=i32))

    def test_inline_ptx_is_for_nvidia_hardware(self, target):
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"@uses_ptx: it uses the inline assembly 'mov\.u32"):
            run(target, "uses_ptx", out_shape=shaped(1, dtype=i32))

    def test_mlir_dialects(self, target, cli):
        assert "1 passed" in cli("test", cli.save("program.mlir", MLIR), "--target", target)


def test_under_vmap_and_in_a_loop():
    x = normal(3, 16)
    shift = treadle.cuda_call(SOURCE, "shift", grid=2, block=8, out_shape=shaped(16))
    roll = jax.vmap(lambda row: jax.lax.fori_loop(0, 5, lambda _, y: shift(jnp.append(y, y[0])), row))
    assert_array_equal(jax.jit(roll)(x), np.roll(x, -5, axis=1))


def test_threads_become_vector_loops_on_the_cpu(cli):
    source = "__global__ void wave(const float* x, float* y) { y[threadIdx.x] = sinf(x[threadIdx.x]); }"
    call = treadle.cuda_call(source, "wave", grid=1, block=64, out_shape=shaped(64))
    program = cli.save("program.mlir", jax.jit(call).lower(shaped(64)).as_text())
    text = cli("compile", program, "--emit", "llvm", "-o", "-")
    assert any("call" in line and "x float> @treadle___nv_sinf_x" in line for line in text.splitlines())


def test_guards_hold_at_ragged_edges():
    """Vectors whose lanes are all inside take a path without masks, and the others one with."""
    source = """__global__ void blur(const float* u, int rows, int columns, float* out) {
      int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * columns + x;
      if (x > 0 && x < columns - 1 && y > 0 && y < rows - 1) out[i] = u[i - columns] + u[i - 1] + u[i + columns + 1];
    }"""
    u = normal(13, 150)
    out = run("cpu", "blur", u, *u.shape, source=source, grid=(5, 4), block=(32, 4), out_shape=u, zeroed_outputs=True)
    assert_array_equal(out, np.pad(u[:-2, 1:-1] + u[1:-1, :-2] + u[2:, 2:], 1))


TILED = """
__global__ void blur(const float* u, float* out) {
  __shared__ float tile[6][WIDTH + 4];
  int x = threadIdx.x + 2, y = threadIdx.y + 1, columns = gridDim.x * WIDTH;
  int row = blockIdx.y * 4 + threadIdx.y, column = blockIdx.x * WIDTH + threadIdx.x;
  const float* own = u + (row + 1) * (columns + 4) + column + 2;
  tile[y][x] = *own;
  if (threadIdx.x < 2) tile[y][x - 2] = own[-2];
  if (threadIdx.x == WIDTH - 1) tile[y][x + 1] = own[1];
  if (y == 1) tile[0][x] = own[-columns - 4];
  if (y == 4) tile[5][x] = own[columns + 4];
  __syncthreads();
  out[row * columns + column] = tile[y - 1][x] + tile[y + 1][x] + tile[y][x - 2] + tile[y][x + 1];
}"""


@pytest.mark.parametrize("width", [8, 32, 75])
def test_threads_that_load_a_halo_get_loops_of_their_own(cli, width):
    u = normal(10, 3 * width + 4)
    expected = u[:-2, 2:-2] + u[2:, 2:-2] + u[1:-1, :-4] + u[1:-1, 3:-1]
    launch = {"grid": (3, 2), "block": (width, 4), "out_shape": expected, "flags": [f"-DWIDTH={width}"]}
    call = jax.jit(treadle.cuda_call(TILED, "blur", **launch))
    assert_array_equal(call(u), expected)
    text = cli("compile", cli.save("program.mlir", call.lower(u).as_text()), "--emit", "llvm", "-o", "-")
    assert "llvm.masked" not in text
    assert "@step" not in text  # No thread can miss the barrier, so none is ever run alone.


def llvm_kernel(body="", attributes="", header=""):
    return f"""{header}
        define ptx_kernel void @k(ptr %out) {attributes} {{
          {body}
          ret void
        }}"""


STORED = "%value = call i32 @llvm.{}()\n store i32 %value, ptr %out"


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("uses_library", {"args": [f32([1])]}, "the symbol scaled is unresolved"),
        ("plaecs", {}, "no such function; the nearest is 'places'"),
        ("shift", {}, "it has 2 parameters, but the call passes 1"),
        ("matmul<8>", {"args": [f32([1]), f32([1]), 2.0]}, r"parameter 2 is i32, but the call passes f32\[\]"),
        ("places", {"block": (64, 32)}, "2048 threads"),
        ("places", {"shared_bytes": 1 << 20}, "asks for 1048576 more"),
        ("recursive", {}, r"calls fibonacci\(int\), which is recursive"),
        ("k", {"source": llvm_kernel(attributes='"target-features"="+sm_90,ptx80"')}, "'ptx80' must start with"),
        ("k", {"source": llvm_kernel('call void asm sideeffect "s_nop 0", ""()')}, "'s_nop 0' is not PTX"),
        ("k", {"source": llvm_kernel(header='target triple = "aarch64-linux"')}, "is for aarch64"),
        ("k", {"source": llvm_kernel("%a = frob")}, "is not LLVM IR: line 3"),
        ("k", {"source": llvm_kernel("%a = add i32 %a, 1")}, "is not valid LLVM IR"),
        ("k", {"source": llvm_kernel("store i32 1, ptr @g", header="@g = global i32 0")}, "writes the variable g"),
        ("k", {"source": llvm_kernel("call void @llvm.nvvm.barrier.cluster.wait()")}, "llvm.nvvm.barrier.cluster.wait"),
        ("k", {"source": llvm_kernel(STORED.format("amdgcn.workitem.id.x"))}, r"id\.x, which this target lacks"),
        ("k", {"source": b"BC\xc0\xde" + bytes(20)}, "its source is damaged bitcode"),
    ],
)
def test_errors_name_the_kernel_and_the_cause(name, changes, cause):
    keywords = {key: value for key, value in changes.items() if key != "args"}
    place = "" if "cluster" in cause or "lacks" in cause else r"test_cuda\.py:\d+: "
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{place}kernel @{name}: .*{cause}"):
        run("cpu", name, *changes.get("args", []), out_shape=shaped(1), **keywords)


def test_clang_has_its_say():
    with pytest.raises(ValueError, match="<source>:1:23: error: use of undeclared identifier 'oops'"):
        treadle.cuda_call("__global__ void k() { oops; }", "k", grid=1, block=1, out_shape=())


def test_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "cuda_kernel.py"))
    assert float(capsys.readouterr().out.split()[-1]) < 1e-5


ALIAS = (
    "{output_operand_aliases = "
    "[#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]}"
)

# Swaps neighbours on the GPU's side, and takes running sums of cube roots on the host's.
MLIR = f"""
llvm.func ptx_kernelcc @swap(%p: !llvm.ptr<1>) {{
  %t = nvvm.read.ptx.sreg.tid.x : i32
  %a = llvm.getelementptr %p[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
  %v = llvm.load %a : !llvm.ptr<1> -> f32
  %lanes = llvm.mlir.constant(15 : i32) : i32
  %one = llvm.mlir.constant(1 : i32) : i32
  %bound = llvm.mlir.constant(31 : i32) : i32
  %w = nvvm.shfl.sync bfly %lanes, %v, %one, %bound : f32 -> f32
  nvvm.barrier0
  llvm.store %w, %a : f32, !llvm.ptr<1>
  llvm.return
}}
func.func private @root(%x: f32) -> f32 {{
  %y = math.cbrt %x : f32
  return %y : f32
}}
func.func private @sums(%p: !llvm.ptr<1>) {{
  %zero = arith.constant 0.0 : f32
  %total = affine.for %i = 0 to 4 iter_args(%sum = %zero) -> f32 {{
    %at = arith.index_cast %i : index to i64
    %a = llvm.getelementptr %p[%at] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    %v = llvm.load %a : !llvm.ptr<1> -> f32
    %is_positive = arith.cmpf ogt, %v, %zero : f32
    %term = scf.if %is_positive -> f32 {{
      %r = func.call @root(%v) : (f32) -> f32
      scf.yield %r : f32
    }} else {{
      %e = math.exp %v : f32
      scf.yield %e : f32
    }}
    %next = arith.addf %sum, %term : f32
    llvm.store %next, %a : f32, !llvm.ptr<1>
    affine.yield %next : f32
  }}
  return
}}
func.func @main() {{
  %c0 = stablehlo.constant dense<0> : tensor<i64>
  %c1 = stablehlo.constant dense<1> : tensor<i64>
  %c4 = stablehlo.constant dense<4> : tensor<i64>
  %x = stablehlo.constant dense<[8.0, 27.0, 0.0, 64.0]> : tensor<4xf32>
  %y = enzymexla.kernel_call @swap blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1) shmem = %c0 (%x) {ALIAS}
      : (tensor<4xf32>) -> tensor<4xf32>
  %z = enzymexla.jit_call @sums (%y) {ALIAS} : (tensor<4xf32>) -> tensor<4xf32>
  check.expect_almost_eq_const %z, dense<[3.0, 5.0, 9.0, 10.0]> : tensor<4xf32>
  check.expect_eq_const %y, dense<[27.0, 8.0, 64.0, 0.0]> : tensor<4xf32>
  return
}}
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("kernel_call @swap", "kernel_call @swop", "kernel @swop: the module has no such function"),
        ("func.call @root", "func.call @route", "kernel @sums: 'func.call' op 'route' does not reference"),
        ("threads in (%c4", "threads in (%c0", "kernel @swap: its block is (0, 1, 1)"),
    ],
)
def test_errors_in_mlir(cli, old, new, cause):
    assert cause in cli("run", cli.save("program.mlir", MLIR.replace(old, new)), status=2)


def test_a_file_is_compiled_again_when_its_header_changes(tmp_path):
    (tmp_path / "fill.cu").write_text('#include "value.h"\n__global__ void fill(float* out) { *out = VALUE; }')
    for value in 1, 2:
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        fill = treadle.cuda_call(str(tmp_path / "fill.cu"), "fill", grid=1, block=1, out_shape=shaped(1))
        assert fill()[0] == value
