// Makes the ranks' objects equal: to rank 0's, or to a file that only rank 0 touches.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "fusegrad/backends/distributed/mpi_policy.hpp"
#include "fusegrad/toolboxes/io/checkpoint/checkpoint.hpp"

namespace fg {
namespace detail {

// Rank 0 calls produce() for the bytes. All ranks take them, or none does.
template <class Object, class Produce>
LoadReport load_from_first_rank(const Mpi& mpi, Intent::Call call, const std::string& name,
                                Object& object, const LoadOptions& options, Produce produce) {
  Communicator& all = *ranks_of(mpi).all;
  std::string bytes;
  all.together(call, [&](Intent& /*intent*/) {
    if (mpi.rank() == 0) bytes = produce();
  });
  all.broadcast(bytes);
  std::optional<PendingLoad<Object>> pending;
  all.together(call, [&](Intent& /*intent*/) { pending.emplace(name, bytes, object, options); });
  return pending->commit();  // NOLINT(*-optional-access): it has thrown otherwise
}

// Each rank has the items from first_item(rank) on, and gets the others'.
template <class Item>
void gather_saved(const Communicator& all, std::span<Item> items, auto first_item) {
  for (int rank = 0; rank < all.size(); ++rank) {
    for (std::size_t i = first_item(rank); i < first_item(rank + 1); ++i) {
      std::string bytes = rank == all.rank() ? checkpoint_of(items[i]) : "";
      all.broadcast(bytes, rank);
      if (rank != all.rank())
        PendingLoad<Item>("another rank's item", bytes, items[i], {}).commit();
    }
  }
}

}  // namespace detail

/// Makes every rank's objects equal to rank 0's. They may be anything that `save` takes.
template <class... Object>
void broadcast(const Mpi& mpi, Object&&... objects) {
  (detail::check_loadable<Object>(), ...);
  auto tied = std::tie(objects...);
  detail::load_from_first_rank(mpi, detail::Intent::broadcast, "rank 0's object", tied, {},
                               [&] { return detail::checkpoint_of(tied); });
}

/// Rank 0 writes its object. All ranks return once the file is whole, or all throw.
template <class Path, class Object>
void save(const Mpi& mpi, const Path& path, const Object& object) {
  detail::Communicator& all = *ranks_of(mpi).all;
  all.together(detail::Intent::save,
               [](detail::Intent& /*intent*/) {});  // before the old file goes
  all.together(detail::Intent::save, [&](detail::Intent& /*intent*/) {
    if (mpi.rank() == 0) fg::save(path, object);
  });
}

/// Rank 0 reads the file for all, so the others need not see it.
template <class Path, class Object>
LoadReport load(const Mpi& mpi, const Path& path, Object&& object,
                const LoadOptions& options = {}) {
  detail::check_loadable<Object>();
  const std::string name = detail::path_text(path);
  return detail::load_from_first_rank(mpi, detail::Intent::load, name, object, options,
                                      [&] { return detail::read_checkpoint(name); });
}

}  // namespace fg
