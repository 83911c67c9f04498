// Each expression is compiled for both sides: the simulator's result must be the host's. For 16-bit
// floats, the host's side is NVIDIA's own software implementation.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "simulator_test.h"

namespace ptxsim::test {
namespace {

constexpr int kCases = 2048;
constexpr int kMostResults = 40;

template <class T>
struct Results {
  __host__ __device__ void operator()(T value) { values[count++] = value; }

  T* values;
  int count = 0;
};

template <class Expressions, class T>
__global__ void evaluate(const T* inputs, T* results) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  Results<T> put{results + i * kMostResults};
  Expressions()(inputs[3 * i], inputs[3 * i + 1], inputs[3 * i + 2], put);
}

class Arithmetic : public SimulatorTest {
 protected:
  // A quarter are special values.
  template <class T, class Draw>
  static std::vector<T> draw_inputs(const std::vector<T>& special, Draw draw) {
    std::mt19937_64 random(1);
    std::vector<T> inputs(3 * kCases);
    for (T& input : inputs)
      input = random() % 4 == 0 ? special[random() % special.size()] : draw(random);
    return inputs;
  }

  template <class Expressions, class T, class Agree>
  static void expect_host_results(const std::vector<T>& inputs, Agree agree) {
    T* results = allocate<T>(kCases * kMostResults);
    evaluate<Expressions><<<kCases / 64, 64>>>(upload(inputs), results);
    const std::vector<T> actual = download(results, kCases * kMostResults);
    for (int i = 0; i < kCases; ++i) {
      T expected[kMostResults];
      Results<T> put{expected};
      const T* in = &inputs[3 * i];
      Expressions()(in[0], in[1], in[2], put);
      for (int j = 0; j < put.count; ++j) {
        ASSERT_PRED2(agree, actual[i * kMostResults + j], expected[j])
            << "expression " << j << " of " << in[0] << ", " << in[1] << ", " << in[2];
      }
    }
  }

  static std::vector<float> floats(int exponents) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    return draw_inputs<float>({0.0F, -0.0F, 1, -2.5F, 0.5F, 65520, 3e-8F, 1e-40F, 3e38F,
                               1.00390625F, kInfinity, -kInfinity, std::nanf("")},
                              [=](auto& random) {
                                return std::ldexp(
                                    std::uniform_real_distribution<float>(-1, 1)(random),
                                    static_cast<int>(random() % (2 * exponents)) - exponents);
                              });
  }

  static bool is_identical(float a, float b) {
    return std::isnan(b) ? std::isnan(a) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  }
};

#ifdef __CUDA_ARCH__
#define DEVICE_OR_HOST(device, host) (device)
#else
#define DEVICE_OR_HOST(device, host) (host)
#endif

struct IntegerExpressions {
  template <class T, class Put>
  __host__ __device__ void operator()(T a, T b, T c, Put& put) const {
    using U = std::make_unsigned_t<T>;
    constexpr int kBits = 8 * sizeof(T);
    put(U(a) + U(b) - U(c));
    put(U(a) * U(b) + U(c));
    put(b != 0 && b != T(-1) ? a / b : 0);
    put(c != 0 && c != T(-1) ? a % c : 0);
    put(a / 7);
    put(a < b ? a : b);
    put(a > c ? a : c);
    put(a <= b ? std::make_signed_t<T>(c) < 0 ? -U(c) : U(c) : -U(a));
    put((a & b) | (~c ^ a));
    put(U(a) << (b & (kBits - 1)));
    put(a >> (b & (kBits - 1)));
    put(a >> 5 & 0x3FF);
    put(T(U(a) << 7) >> 20);
    put(U(a) << 9 | U(a) >> (kBits - 9));
    put((a & ~T(0xFF0)) | (b & 0xFF) << 4);
    put(T(int8_t(a)) + T(uint16_t(b)) + T(int16_t(c)) * T(int16_t(a)));
    put(T(int64_t{int32_t(a)} * int32_t(b) >> 13));
    put(DEVICE_OR_HOST(__popc(a), std::popcount(uint32_t(a))));
    put(DEVICE_OR_HOST(__clz(a), std::countl_zero(uint32_t(a))));
    put(DEVICE_OR_HOST(__ffs(a), uint32_t(a) == 0 ? 0 : std::countr_zero(uint32_t(a)) + 1));
    put(DEVICE_OR_HOST(__byte_perm(a, b, 0x5410), (uint32_t(a) & 0xFFFF) | uint32_t(b) << 16));
    put(DEVICE_OR_HOST(__funnelshift_r(a, b, c),
                       uint32_t((uint64_t(b) << 32 | uint32_t(a)) >> (c & 31))));
    put(DEVICE_OR_HOST(__float_as_uint(float(int32_t(a))),
                       std::bit_cast<uint32_t>(float(int32_t(a)))));
  }
};

TEST_F(Arithmetic, Integers) {
  const auto check = []<class T>(T) {
    using Limits = std::numeric_limits<T>;
    expect_host_results<IntegerExpressions>(
        draw_inputs<T>({0, 1, T(-1), Limits::min(), Limits::max()},
                       [](auto& random) { return T(random()) >> random() % (8 * sizeof(T)); }),
        std::equal_to<T>());
  };
  check(int32_t{});
  check(uint32_t{});
  check(int64_t{});
  check(uint64_t{});
}

struct ExactFloatExpressions {
  template <class Put>
  __host__ __device__ void operator()(float a, float b, float c, Put& put) const {
    put(a + b);
    put(a - c);
    put(b * c);
    put(fmaf(a, b, c));
    put(a / b);
    put(1 / c);
    put(sqrtf(a));
    put(a == b ? 0 : fmaxf(a, b));
    put(a == c ? 0 : fminf(a, c));
    put(copysignf(-fabsf(a), std::isnan(b) ? 1 : b));
    put(a < b ? 1 : !(a >= c) ? 2 : a != c ? 3 : 4);
    put(floorf(a));
    put(ceilf(b));
    put(rintf(c));
    put(fabsf(a) < 1e9F ? float(int(a)) : 0);
    put(float(double(a) * b + 0.1));
    put(DEVICE_OR_HOST(__saturatef(a), a > 0 ? fminf(a, 1) : 0));
    put(DEVICE_OR_HOST(
        float(__float2int_rz(a * 0x1p100F) >> 30),
        std::isnan(a) ? 0
                      : 0.0F + floorf(fmaxf(-2, fminf(1.5F, truncf(a * 0x1p100F) * 0x1p-30F)))));
  }
};

TEST_F(Arithmetic, ExactFloats) {
  expect_host_results<ExactFloatExpressions>(floats(40), is_identical);
}

struct NarrowFloatExpressions {
  template <class Put>
  __host__ __device__ void operator()(float a, float b, float c, Put& put) const {
    for (const __half value :
         {__float2half_rn(a), __float2half_rz(a), __float2half_rd(a), __float2half_ru(a)}) {
      put(__half2float(value));
    }
    put(__bfloat162float(__float2bfloat16_rn(a)));
    put(__bfloat162float(__float2bfloat16_rz(a)));
    const __half2 x = __floats2half2_rn(a, b);
    const __half2 y = __floats2half2_rn(c, a);
    for (const __half2 pair : {x, __hadd2(x, y), __hsub2(x, y), __hmul2(x, y), __hneg2(x),
                               __hmax2(x, y), __hmin2_nan(x, y)}) {
      put(__low2float(pair));
      put(__high2float(pair));
    }
    const __nv_bfloat162 z = __floats2bfloat162_rn(a, b);
    for (const __nv_bfloat162 pair : {z, __hmul2(z, __floats2bfloat162_rn(c, a))}) {
      put(__low2float(pair));
      put(__high2float(pair));
    }
  }
};

TEST_F(Arithmetic, NarrowFloats) {
  expect_host_results<NarrowFloatExpressions>(floats(26), is_identical);
}

// CUDA's library builds these from the approximate instructions, with directed rounding.
struct LibraryExpressions {
  template <class Put>
  __host__ __device__ void operator()(float a, float b, float c, Put& put) const {
    put(expf(a));
    put(exp2f(b));
    put(logf(c));
    put(log1pf(a));
    put(tanhf(b));
    put(erff(c));
    put(DEVICE_OR_HOST(rsqrtf(a), 1 / sqrtf(a)));
    put(DEVICE_OR_HOST(__log2f(b), log2f(b)));
    put(DEVICE_OR_HOST(__fdividef(1, c), fabsf(c) > 0x1p126F ? 0 : 1 / c));
  }
};

TEST_F(Arithmetic, LibraryFunctions) {
  expect_host_results<LibraryExpressions>(floats(7), [](float a, float b) {
    return is_identical(a, b) || std::abs(a - b) <= 4e-7F * std::abs(b) + 1e-44F;
  });
}

}  // namespace
}  // namespace ptxsim::test
