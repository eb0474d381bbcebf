// Prints each table's names and cells, or why it is refused.
#include <cstdio>
#include <fusegrad/toolboxes/io/table/load_table.hpp>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    try {
      const auto table = fg::load_table<double>(argv[i]);
      for (const auto& name : table.names()) std::printf("%s ", name.c_str());
      for (std::size_t at = 0; at < table.size(); ++at) std::printf("%g ", table.data()[at]);
      std::puts("");
    } catch (const fg::Error& error) {
      std::puts(error.what());
    }
  }
}
