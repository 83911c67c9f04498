import shutil
import subprocess

import pytest

import machine_code

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

SOURCE = r"""
__global__ void together(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x] * in[threadIdx.x + 32] * in[threadIdx.x + 64];
}

__global__ void chained(const int* in, int* out) { out[threadIdx.x] = in[in[in[threadIdx.x]]]; }

__global__ void looped(const int* in, float* out, int steps) {
  int at = in[threadIdx.x];
  if (at < 0) return;
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < steps; ++i) {
    at = in[in[at]];
    sum += __sinf(__int_as_float(at));
  }
  out[threadIdx.x] = sum;
}

template <int kLeftInFlight>
__global__ void copied(const int* in, int* out, int steps) {
  __shared__ int stages[2][32];
#pragma unroll 1
  for (int i = 0; i < steps; ++i) {
    const unsigned to = __cvta_generic_to_shared(&stages[i % 2][threadIdx.x]);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(in + i));
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kLeftInFlight) : "memory");
    out[i] = stages[(i + kLeftInFlight) % 2][threadIdx.x];
  }
}
template __global__ void copied<0>(const int*, int*, int);
template __global__ void copied<1>(const int*, int*, int);

__global__ void nested(const int* in, int* out, int steps) {
#pragma unroll 1
  for (int i = 0; i < steps; ++i) {
    for (int at = i;;) {
      at = in[at];
      asm volatile("" ::: "memory");
      if (at < 0) break;
#pragma unroll
      for (int j = 0; j < 32; ++j) out[at + 32 * j] = i;
    }
  }
}
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machine_code")
    (folder / "known.cu").write_text(SOURCE)
    targets = [f"-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in (80, 100)]
    subprocess.run(["nvcc", "-c", "-lineinfo", *targets, "known.cu"], cwd=folder, check=True)
    return folder / "known.o"


@pytest.fixture(scope="module", params=["sm_80", "sm_100"])
def regions(compiled, request):
    kernels = list(machine_code.read_kernels(compiled, architecture=request.param))
    assert {kernel.architecture for kernel in kernels} == {request.param}
    return {kernel.name: machine_code.regions(kernel) for kernel in kernels}


def test_loads_in_flight_together_are_one_trip(regions):
    (together,), (chained,) = regions["together"], regions["chained"]
    assert len(together.trips) == 1
    assert len(chained.trips) == 3


def test_a_loop_has_its_own_instructions_and_trips(regions):
    whole, loop = regions["looped"]
    assert (len(loop.trips_before), len(loop.trips), len(whole.trips)) == (1, 2, 3)
    opcodes = [instruction.opcode for instruction in loop.instructions]
    assert [opcodes.count(name) for name in ("LDG", "MUFU", "STG")] == [2, 1, 0]
    assert {load.line for load, _ in loop.trips} == {"known.cu:14"}


def test_an_outer_loop_holds_all_of_an_inner_one_that_exits_from_its_middle(regions):
    _, outer, inner = regions["nested"]
    assert set(inner.instructions) < set(outer.instructions)
    assert [instruction.opcode for instruction in inner.instructions].count("STG") == 32


def test_a_copy_left_in_flight_is_no_trip(regions):
    assert len(regions["copied<0>"][1].trips) == 1
    assert len(regions["copied<1>"][1].trips) == 0


def test_the_command_prints_one_kernel_and_refuses_an_absent_one(compiled, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(compiled), "--arch=sm_80", "--kernel=looped"])
    machine_code.main()
    printed = capsys.readouterr().out
    assert printed.startswith("looped, sm_80: ")
    assert printed.count(" registers\n") == 1
    assert "serial trips: 2 in it, 1 before" in printed
    monkeypatch.setattr("sys.argv", ["", str(compiled), "--kernel=looped", "--ignore=cu:9"])
    machine_code.main()
    assert capsys.readouterr().out.count("serial trips: 2 in it, 0 before") == 2
    monkeypatch.setattr("sys.argv", ["", str(compiled), "--kernel=absent"])
    with pytest.raises(SystemExit, match="no machine code"):
        machine_code.main()
