// The writing of files, for fusegrad::compiled.
#define FG_SRC_FILES
#include "fusegrad/toolboxes/io/files/replace_file.hpp"
