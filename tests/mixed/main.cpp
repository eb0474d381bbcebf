// Checks that the named unit works, and has this one's limit on instruction sets and error handler.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "unit.hpp"

int main(int /*argc*/, char** argv) {
  const std::string_view name = argv[1];
  const Unit& unit = name == "headers"  ? headers
                     : name == "linked" ? linked
                     : name == "shared" ? shared
                                        : hidden;
  if (!unit.works(argv[1])) return std::puts("a result is wrong"), EXIT_FAILURE;

  fg::limit_instruction_set(fg::InstructionSet::sse4);
  if (unit.instruction_set() > fg::InstructionSet::sse4)
    return std::puts("it has a limit of its own"), EXIT_FAILURE;

  fg::set_error_handler([](const char* message) {
    std::_Exit(std::strstr(message, "cannot open absent.csv") != nullptr ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE);
  });
  unit.fail();
  return EXIT_FAILURE;
}
