// A libFuzzer target for the parser that FUZZ_PARSER names. Anything but a result or an fg::Error
// is a fault, and so is a table that does not survive being written and read again.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fusegrad/language/calls/batches.hpp>
#include <fusegrad/toolboxes/io/checkpoint/checkpoint.hpp>
#include <fusegrad/toolboxes/io/table/load_table.hpp>
#include <fusegrad/toolboxes/io/table/save_table.hpp>
#include <fusegrad/toolboxes/nn/linear.hpp>
#include <fusegrad/toolboxes/optim/adam.hpp>
#include <fusegrad/toolboxes/solve/lbfgs.hpp>
#include <string>

namespace {

using namespace fg::detail;

// The first byte chooses the options.
void parse_csv(const std::string& bytes) {
  const auto bit = [&](int i) { return (bytes[0] >> i & 1) != 0; };
  fg::TableOptions options;
  if (bit(0))
    options.columns = bit(6) ? std::vector<std::string>{"y"} : std::vector<std::string>{"u", "Y"};
  if (bit(1)) options.header = bit(6);
  if (bit(2)) options.decimal = bit(7) ? ',' : '.';
  if (bit(3)) options.delimiter = bit(7) ? ' ' : ',';
  if (bit(4)) options.comments = bit(7);
  options.units = bit(5);
  const fg::Table table = parse_table<float>("in", bytes.substr(1), options);
  try {
    const fg::Table again = parse_table<float>("out", csv_of("out", table), {});
    if (again.rows() == table.rows() && again.cols() == table.cols() &&
        std::equal(table.data(), table.data() + table.size(), again.data())) {
      return;
    }
  } catch (const fg::Error& error) {
    std::puts(error.what());
  }
  std::abort();
}

void parse_safetensors(const std::string& bytes) {
  struct {
    fg::Linear<3, 2> fc;
    fg::Adam<fg::Vec<2>> optimizer;
    fg::Batches batches;
    std::vector<float> losses;
  } run;
  fg::LBFGS<fg::Vec<2>> lbfgs;
  auto both = std::tie(run, lbfgs);
  if (bytes.size() % 2 == 0) PendingLoad("in", bytes, both, {.strict = false}).commit();
  PendingLoad("in", bytes, run, {.strict = false}).commit();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string parser = std::getenv("FUZZ_PARSER");
  const std::string bytes(data, data + size);
  try {
    if (parser == "csv" && size > 0) parse_csv(bytes);
    if (parser == "npy") parse_table<float>("in.npy", bytes, {});
    if (parser == "safetensors") parse_safetensors(bytes);
  } catch (const fg::Error&) {
    return 0;
  }
  return 0;
}
