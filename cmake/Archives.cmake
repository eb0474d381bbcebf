# `cpack` in the build folder packs what would be installed.
set(CPACK_GENERATOR TGZ ZIP)
set(CPACK_PACKAGE_VERSION ${fusegrad_VERSION})
set(CPACK_PACKAGE_FILE_NAME fusegrad-${fusegrad_VERSION})  # One archive serves every platform.
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
# `git archive` packs the source. CPack would take the build folders along.
file(REMOVE "${CPACK_SOURCE_OUTPUT_CONFIG_FILE}")
