"""What gputime reads from kernels that nvcc has compiled."""

import struct

import pytest

from gputime.sass.listing import disassemble, parse_listing
from gputime.sass.precision import has_needless_doubles
from gputime.sass.registers import Launch
from gputime.sass.threads import follow_launch
from gputime.sass.waits import Waits
from tests.kernel_flaws import ARGUMENTS, BLOCK, GRID, cubin, flawed_line

CHIPS = (75, 90, 120)
EXCESSES = {
    "strided": 8,
    "row_sums": 8,
    "columns": 32,
    "private_bins": 16,
    "one_sum": 256,
    "tickets": 64,
}


def followed(module, kernel, launch):
    function = disassemble(module, kernel)
    return function.code, follow_launch(function.code, launch, function.chip)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_flawed_kernels_waste_what_their_source_says_and_the_mended_ones_nothing(chip):
    launch = Launch(GRID, BLOCK, b"".join(ARGUMENTS))
    for kernel in (*EXCESSES, *(f"{each}_mended" for each in EXCESSES)):
        code, behaviours = followed(cubin(chip=chip), kernel, launch)

        worst = max(behaviours, key=lambda each: behaviours[each].excess or 0)
        assert behaviours[worst].excess == EXCESSES.get(kernel, 1), kernel
    for kernel, lanes in (
        ("sides", 0.5),
        ("leaders", 0.125),
        ("sides_mended", 1),
        ("leaders_mended", 1),
    ):
        code, behaviours = followed(cubin(chip=chip), kernel, launch)

        least = min(behaviours.values(), key=lambda each: each.active_lanes)
        assert least.active_lanes == lanes
        assert lanes == 1 or code[least.branch].lines[0][1] == flawed_line(kernel)


OTHERS = """
#define KERNEL(name) extern "C" __global__ void name(float* a, const int* index, int n)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
KERNEL(by_argument) { a[I * n] = 0; }
KERNEL(gather) { a[index[I]] = 0; }
KERNEL(broadcast) { a[n] = 0; }
KERNEL(one_lane) { if (threadIdx.x % 32 == 0) a[I * 64] = 0; }
KERNEL(whole_structs) { a[3 * I] = 0, a[3 * I + 1] = 1, a[3 * I + 2] = 2; }
KERNEL(one_field) { a[4 * I] = 0; }
KERNEL(vectors) { reinterpret_cast<float4*>(a)[I] = {}; }
KERNEL(by_constant) { a[I % 7 * 1000 + I / 7] = 0; }
KERNEL(down_columns) { a[threadIdx.x * n + threadIdx.y] = 0; }
KERNEL(along_rows) { a[threadIdx.y * n + threadIdx.x] = 0; }
KERNEL(shared_doubles) { __shared__ volatile double all[256]; all[threadIdx.x] = n; }
KERNEL(double_constant) { a[I] *= 0.1; }
KERNEL(double_vectors) { float4& v = reinterpret_cast<float4*>(a)[I]; v = {float(v.x * 0.1), v.y, v.z, v.w}; }
KERNEL(double_data) { double& x = reinterpret_cast<double*>(a)[I]; x = cbrt(x) + pow(x, 1.5) / n; }
KERNEL(double_result) { reinterpret_cast<double*>(a)[I] = index[I] * 0.1; }
KERNEL(double_sine) { a[I] = sin(2 * 3.14159 * a[I]); }
KERNEL(double_only_for_huge_sines) { a[I] = sinf(a[I]); }
KERNEL(double_tiles) {
  __shared__ double tile[256];
  tile[threadIdx.x] = reinterpret_cast<double*>(a)[I];
  __syncthreads();
  reinterpret_cast<double*>(a)[I] = tile[255 - threadIdx.x] / n;
}
extern "C" __global__ void double_argument(int* a, double x) { a[I] = x * I; }
KERNEL(large_structs) { for (int k = 0; k < 8; ++k) a[8 * I + k] = k; }
KERNEL(short_rows) {
#pragma unroll 1
  for (int k = 0; k < n; ++k) a[I * n + k] = 0;
}
KERNEL(halving) {
#pragma unroll 1
  for (int stride = n; stride; stride /= 2) a[threadIdx.x * stride] = 0;
}
KERNEL(chosen_by_data) { if (threadIdx.x == *index) a[I * n] = 0; }
KERNEL(wide_guard) { const size_t i = I; if (i % 256 < size_t(n)) a[i * 1000] = 0; }
KERNEL(wide_indices) {
  const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (i < size_t(n) * n) a[i * n] = 0; }
KERNEL(halo) { a[1 + threadIdx.x + threadIdx.y * n] = 0; }
KERNEL(causal) { if (threadIdx.x <= 4 * blockIdx.x) a[I] = sinf(n); }
KERNEL(growing) {
  float x = 0;
#pragma unroll 1
  for (int j = 0; j < n; ++j) if (threadIdx.x % 32 <= j) x = sinf(x + j);
  a[I] = x;
}
"""


@pytest.mark.parametrize("chip", [86, 120])
def test_other_patterns_of_access(chip, tmp_path):
    (source := tmp_path / "others.cu").write_text(OTHERS)
    module = cubin(source, chip, folder=tmp_path)

    def stores(kernel, n=1024, block=BLOCK):
        code, behaviours = followed(
            module, kernel, Launch((64, 1, 1), block, struct.pack("<QQi", 1 << 20, 2 << 20, n))
        )
        return {
            each.excess
            for place, each in behaviours.items()
            if code[place].opcode in ("STG", "STS")
        }

    assert [stores("by_argument", n) for n in (1, 2, 8, 100)] == [{1}, {2}, {8}, {8}]
    assert [
        has_needless_doubles(disassemble(module, f"double_{each}").code)
        for each in (
            "constant",
            "vectors",
            "sine",
            "data",
            "result",
            "only_for_huge_sines",
            "tiles",
            "argument",
        )
    ] == [True] * 3 + [False] * 5
    assert (
        stores("gather")
        == stores("short_rows", 3)
        == stores("halving")
        == stores("chosen_by_data")
        == {None}
    )
    assert stores("short_rows") == stores("wide_indices") == {8}
    assert (
        stores("large_structs")
        == stores("wide_guard", 2)
        == stores("halo", block=(8, 32, 1))
        == {1}
    )
    for kernel in ("broadcast", "one_lane", "whole_structs", "vectors", "shared_doubles"):
        assert stores(kernel) == {1}, kernel
    assert stores("one_field") == {4}
    assert 2 <= min(stores("by_constant")) < 4
    assert (stores("down_columns", block=(32, 8, 1)), stores("along_rows", block=(32, 8, 1))) == (
        {8},
        {1},
    )
    for kernel in ("growing", "causal"):
        _, behaviours = followed(
            module, kernel, Launch((64, 1, 1), BLOCK, struct.pack("<QQi", 0, 0, 1024))
        )
        assert min(each.active_lanes for each in behaviours.values()) > 0.8


def test_without_the_arguments_nothing_that_depends_on_them_is_claimed():
    _, behaviours = followed(cubin(), "strided", Launch(GRID, BLOCK, b""))

    assert {each.excess for each in behaviours.values()} == {None}


def listing(*rows):
    return parse_listing(
        "\n".join(each if each.endswith(":") else f"/*0*/ {each} ;" for each in rows)
    )[0]


def test_a_wait_goes_to_the_load_that_has_not_been_used_yet():
    waits = Waits(
        listing(
            "LDG.E.128 R4, [R2.64]",
            "LDG.E R8, [R2.64+0x10]",
            "LDS R9, [R0]",
            "FADD R10, R8, R8",
            "FFMA R11, R7, R8, R9",
            "STG.E [R2.64], R11",
            "BAR.SYNC 0x0",
            "EXIT",
        )
    )

    assert [
        waits.causes(4, each)[0] for each in ("long_scoreboard", "short_scoreboard", "wait")
    ] == [
        0,
        2,
        4,
    ]
    assert (
        waits.causes(7, "drain")[0],
        waits.causes(7, "barrier")[0],
        waits.causes(5, "long_scoreboard")[0],
    ) == (5, 6, 5)


def test_a_wait_has_all_its_loads_and_follows_asynchronous_copies():
    code = listing(
        "LDG.E R4, [R2.64]",
        "LDG.E R5, [R6.64]",
        "FMUL R4, R4, R5",
        "LDGSTS.E [R0], [R2.64]",
        "DEPBAR.LE SB0, 0x0",
    )

    assert [Waits(code).causes(each, "long_scoreboard") for each in (2, 4)] == [[1, 0], [3]]


def test_a_wait_goes_round_a_loop_to_the_load_of_the_round_before():
    code = listing(
        "MOV R4, RZ", ".L_x_0:", "FADD R5, R5, R4", "LDL R4, [R1]", "@P0 BRA `(.L_x_0)", "EXIT"
    )

    assert Waits(code).causes(1, "long_scoreboard")[0] == 2


@pytest.mark.parametrize("content", [b"", b"\x7fELF", None])
def test_a_damaged_module_has_no_code(content, tmp_path):
    whole = cubin().read_bytes()
    (path := tmp_path / "module.cubin").write_bytes(
        whole[: len(whole) // 2] if content is None else content
    )

    assert disassemble(path, "strided") is None
