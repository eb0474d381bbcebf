// Runs on the host, and writes the header that main.cpp includes.
#include "policy.hpp"

int main() { fg::export_c("exported.h", "exported", constant_policy); }
