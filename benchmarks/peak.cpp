// Independent multiply-adds in registers: the most that one core can do.
#include <fusegrad/backends/cpu/lanes/lanes.hpp>

#include "contender.hpp"

bench::Form bench::fma_peak() {
  namespace simd = fg::detail::cpu::simd;
  using V = simd::Lanes<float>;
  constexpr int chains = 12;
  constexpr int rounds = static_cast<int>(fma_peak_flops) / (2 * chains * simd::lane_count<float>);
  return {"peak", [](int runs) {
            alignas(64) float memory[chains * simd::lane_count<float>] = {1e-3F};
            touch(memory);
            const V factor = simd::load(memory);
            V sums[chains];
            FG_UNROLL
            for (int i = 0; i < chains; ++i)
              sums[i] = simd::load(memory + i * simd::lane_count<float>);
            for (long round = 0; round < long{runs} * rounds; ++round) {
              FG_UNROLL
              for (int i = 0; i < chains; ++i) sums[i] = simd::fma(sums[i], factor, factor);
            }
            FG_UNROLL
            for (int i = 0; i < chains; ++i)
              simd::store(memory + i * simd::lane_count<float>, sums[i]);
            touch(memory);
          }};
}
