// Tables in files, for fusegrad::compiled.
#define FG_SRC_TABLES
#include "fusegrad/toolboxes/io/table/load_table.hpp"
#include "fusegrad/toolboxes/io/table/save_table.hpp"

namespace fg::detail {

template BasicTable<float> read_table(const std::string&, const TableOptions&);
template BasicTable<double> read_table(const std::string&, const TableOptions&);
template void write_table(const std::string&, const BasicTable<float>&);
template void write_table(const std::string&, const BasicTable<double>&);

}  // namespace fg::detail
