// The stages that move or make numbers one by one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/backends/cuda/block.hpp"
#include "fusegrad/base/random.hpp"
#include "fusegrad/base/source.hpp"

namespace fg::detail::gpu {

// A row number that is out of range raises an error, and is replaced by one that is not.
template <class RowNumber, class B>
FG_DEVICE int checked_row(const B& block, int sample, Index rows) {
  const Index row = RowNumber::at(block, 0, sample_in_lane(sample, block.live));
  if (row >= 0 && row < rows) return static_cast<int>(row);
  raise(header().verdict, KernelError::index, row, rows);
  return 0;
}

// An element's position in a view, whose indices the host has checked.
template <class B>
FG_DEVICE std::ptrdiff_t position_in(const Source& source, const B& block, int sample, Index row,
                                     int element) {
  auto chosen = static_cast<Index>(block.first) + sample_in_lane(sample, block.live);
  if (source.index_bytes != 0) chosen = static_cast<const Index*>(source.indices)[chosen];
  return chosen * source.sample_stride + row * source.row_stride + element * source.column_stride;
}

// Calls move(item, sample). Neighbouring threads take what lies side by side in the slower memory.
template <int Items, int Samples, bool MeetsView = false, class B, class Move>
FG_DEVICE void for_each_item(const B& /*block*/, Move move) {
  for_strided<Items * Samples, B::threads>(thread(), [&](int at) {
    move(MeetsView ? at % Items : at / Samples, MeetsView ? at / Items : at % Samples);
  });
}

// Sets each element of each sample to value(element, sample).
template <class S, class Out, bool MeetsView = false, class B, class Value>
FG_DEVICE void fill(const B& block, Value value) {
  for_each_item<S::width, samples_or_one<S>, MeetsView>(
      block, [&](int i, int sample) { Out::at(block, i, sample) = value(i, sample); });
}

template <class View, class B>
FG_DEVICE const Source& source_at(const B& block) {
  return *View::template data<const Source>(block);
}

template <class S, class B>
FG_DEVICE auto read_element(const Source& view, const B& block, int sample, Index row,
                            int element) {
  return read_stored<S::storage, typename S::Element>(
      static_cast<const std::byte*>(view.data), position_in(view, block, sample, row, element));
}

template <class S, class View, class Row, class B>
FG_DEVICE void write_row(const B& block, Index row) {
  const Source& view = source_at<View>(block);
  for_each_item<S::width, samples_or_one<S>, true>(block, [&](int i, int sample) {
    if (sample >= block.live) return;
    static_cast<typename S::Element*>(view.data)[position_in(view, block, sample, row, i)] =
        Row::at(block, i, sample);
  });
}

template <>
struct StageFor<Kind::row> {
  template <class S, class Out, class View, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out, true>(block, [&](int i, int sample) {
      return read_element<S>(source_at<View>(block), block, sample, 0, i);
    });
  }
};

template <>
struct StageFor<Kind::series_row> {
  template <class S, class Out, class RowNumber, class View, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out, true>(block, [&](int i, int sample) {
      const Source& view = source_at<View>(block);
      const int row = checked_row<RowNumber>(block, sample, static_cast<Index>(view.length));
      return read_element<S>(view, block, sample, row, i);
    });
  }
};

template <>
struct StageFor<Kind::noise> {
  template <class S, class Out, class Key, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int i, int sample) {
      const auto key = static_cast<std::uint64_t>(Key::at(block, 0, sample));
      return unit_interval<typename S::Element>(
          random_bits(key, noise_counter(block.first + sample_in_lane(sample, block.live), i)));
    });
  }
};

template <>
struct StageFor<Kind::identity> {
  template <class S, class Out, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [](int i, int /*sample*/) {
      return static_cast<typename S::Element>(i % (S::rows + 1) == 0);
    });
  }
};

template <>
struct StageFor<Kind::convert> {
  template <class S, class Out, class From, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int i, int sample) {
      return convert_element<typename S::Element>(From::at(block, i, sample));
    });
  }
};

template <>
struct StageFor<Kind::gather> {
  template <class S, class Out, class Table, class RowNumber, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int i, int sample) {
      return Table::at(block, checked_row<RowNumber>(block, sample, S::rows) * S::width + i,
                       sample);
    });
  }
};

template <>
struct StageFor<Kind::scatter> {
  template <class S, class Out, class Row, class RowNumber, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int i, int sample) {
      const bool chosen = checked_row<RowNumber>(block, sample, S::rows) == i / Row::width;
      return chosen ? Row::at(block, i % Row::width, sample) : typename S::Element{0};
    });
  }
};

template <>
struct StageFor<Kind::transpose> {
  template <class S, class Out, class From, class B>
  FG_DEVICE static void run(const B& block) {
    fill<S, Out>(block, [&](int i, int sample) {
      constexpr int length = S::width / S::rows / S::columns;
      const int from = i / length % S::rows * S::columns + i / length / S::rows;
      return From::at(block, from * length + i % length, sample);
    });
  }
};

template <>
struct StageFor<Kind::cumulate> {
  template <class S, class Out, class From, class B>
  FG_DEVICE static void run(const B& block) {
    for_each_item<S::columns, samples_or_one<S>>(block, [&](int column, int sample) {
      constexpr int rows = S::width / S::columns;
      typename S::Element total = 0;
      for (int k = 0; k < rows; ++k) {
        const int element = (S::from_last ? rows - 1 - k : k) * S::columns + column;
        Out::at(block, element, sample) = total += From::at(block, element, sample);
      }
    });
  }
};

template <>
struct StageFor<Kind::record> {
  template <class S, class Out, class Table, class Row, class Step, class B>
  FG_DEVICE static void run(const B& block) {
    for_each_item<Row::width, samples_or_one<S>>(block, [&](int i, int sample) {
      const int step = checked_row<Step>(block, 0, S::width / Row::width);
      Out::at(block, step * Row::width + i, sample) = Row::at(block, i, sample);
    });
  }
};

// Several samples may add to one row, so one thread takes them in turn.
// Only the processor's plans have it.
template <>
struct StageFor<Kind::tile_mean> {};

template <>
struct StageFor<Kind::accumulate_at> {
  template <class S, class Sums, class Row, class RowNumber, class B>
  FG_DEVICE static void run(const B& block) {
    for_each_item<Row::width, 1>(block, [&](int i, int /*sample*/) {
      for (int s = 0; s < block.live; ++s)
        Sums::data(block)[checked_row<RowNumber>(block, s, S::rows) * Row::width + i] +=
            Row::at(block, i, s);
    });
  }
};

template <>
struct StageFor<Kind::output_row> {
  template <class S, class View, class Row, class B>
  FG_DEVICE static void run(const B& block) {
    write_row<S, View, Row>(block, 0);
  }
};

template <>
struct StageFor<Kind::output_step> {
  template <class S, class View, class Row, class Step, class B>
  FG_DEVICE static void run(const B& block) {
    if (!block.refused) write_row<S, View, Row>(block, Step::at(block, 0, 0));
  }
};

// Every thread learns whether the trajectory fits its view.
template <>
struct StageFor<Kind::output_length> {
  template <class S, class View, class Steps, class B>
  FG_DEVICE static void run(B& block) {
    const auto length = static_cast<Index>(source_at<View>(block).length);
    const Index steps = Steps::at(block, 0, 0);
    block.refused = steps != length;
    if (block.refused && thread() == 0)
      raise(header().verdict, KernelError::trajectory, steps, length);
  }
};

}  // namespace fg::detail::gpu
