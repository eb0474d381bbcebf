// What `fit` is asked to do. Shared with the program that finds the widths to build it for.
#pragma once

#include <stdexcept>
#include <string>

#include "support/command_line.hpp"
#include "support/tables.hpp"

inline constexpr const char* fit_usage =
    "usage: scripts/demo fit FILE --outputs K [--epochs N] [--gpu] [--seed N]\n"
    "Fits the last K columns of a .npy or CSV table to the others, for 300 epochs by default.\n"
    "Every fifth row is held out; test_mse is the error on those, in standardised units.";

struct FitRequest {
  long long seed;
  long long epochs;
  std::size_t outputs;
  bool gpu;
  fg::BasicTable<double> table;

  explicit FitRequest(demo::CommandLine& line)
      : seed(line.seed()),
        epochs(line.integer("--epochs", 300, 1)),
        outputs(line.integer("--outputs", 0, 1)),
        gpu(line.flag("--gpu")) {
    const std::string path = line.positional("FILE");
    line.finish();
    if (outputs == 0) throw std::invalid_argument("--outputs K is missing; see --help");
    table = demo::finite_table(path, 5);
    if (outputs >= table.cols()) {
      throw std::invalid_argument(path + ": --outputs " + std::to_string(outputs) +
                                  " leaves no inputs among its " + std::to_string(table.cols()) +
                                  " columns");
    }
  }

  std::size_t inputs() const { return table.cols() - outputs; }
};
