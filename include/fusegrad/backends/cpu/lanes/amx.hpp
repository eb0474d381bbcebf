// Intel's matrix unit. Each of its eight registers is used as 16 rows of 16 floats or pairs.
#if defined(FG_LANES_AMX_HPP) == defined(FG_KERNELS_TOGGLE)
#undef FG_LANES_AMX_HPP
#if !defined(FG_KERNELS_TOGGLE)
#define FG_LANES_AMX_HPP
#endif

#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cpu/lanes/bfloat16.hpp"

namespace fg::FG_SET::simd {

inline constexpr bool may_have_amx = may_have_bfloat16 && lane_count<float> == 16;

#if defined(FG_BFLOAT16_X86)

// While it lives, the unit is set up. Other code on the thread may set it up in its own way.
class Amx {
 public:
  FG_INLINE Amx() { asm volatile("ldtilecfg %0" : : "m"(shapes)); }
  FG_INLINE ~Amx() { asm volatile("tilerelease"); }
  Amx(const Amx&) = delete;
  Amx& operator=(const Amx&) = delete;

  template <int To>
  FG_INLINE void clear() {
    asm volatile("tilezero {%%}tmm%c0" : : "i"(To));
  }
  template <int To>
  FG_INLINE void load(const float* from, std::ptrdiff_t pitch) {
    asm volatile("tileloadd {(%1,%2), %%tmm%c0|tmm%c0, [%1+%2]}"
                 :
                 : "i"(To), "r"(from), "r"(4 * pitch)
                 : "memory");
  }
  template <int From>
  FG_INLINE void store(float* to, std::ptrdiff_t pitch) {
    asm volatile("tilestored {%%tmm%c0, (%1,%2)|[%1+%2], tmm%c0}"
                 :
                 : "i"(From), "r"(to), "r"(4 * pitch)
                 : "memory");
  }
  template <int Sums, int Left, int Right>
  FG_INLINE void add_product() {
    asm volatile("tdpbf16ps {%%tmm%c2, %%tmm%c1, %%tmm%c0|tmm%c0, tmm%c1, tmm%c2}"
                 :
                 : "i"(Sums), "i"(Left), "i"(Right));
  }

 private:
  struct alignas(64) Shapes {
    std::uint8_t palette[16];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  };
  static constexpr Shapes shapes{
      {1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

#elif defined(FG_TEST_LANE_BYTES) && FG_TEST_LANE_BYTES == 64

// The same in memory.
class Amx {
 public:
  template <int To>
  void clear() {
    for (Pairs& row : registers_[To]) row = Pairs(0);
  }
  template <int To>
  void load(const float* from, std::ptrdiff_t pitch) {
    for (int i = 0; i < 16; ++i) registers_[To][i] = simd::load(from + i * pitch);
  }
  template <int From>
  void store(float* to, std::ptrdiff_t pitch) {
    for (int i = 0; i < 16; ++i) simd::store(to + i * pitch, registers_[From][i]);
  }
  template <int Sums, int Left, int Right>
  void add_product() {
    for (int i = 0; i < 16; ++i) {
      float left[16];
      simd::store(left, registers_[Left][i]);
      Pairs& sums = registers_[Sums][i];
      for (int k = 0; k < 16; ++k)
        sums = add_products(broadcast_pair(left + k), registers_[Right][k], sums);
    }
  }

 private:
  Pairs registers_[8][16];
};

#else

class Amx {};  // Without `may_have_amx`, none is made.

#endif

}  // namespace fg::FG_SET::simd

#endif
