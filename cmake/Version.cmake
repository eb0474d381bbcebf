# Sets fusegrad_VERSION from the version header. A host project sees it too, as after find_package.
set(header "${PROJECT_SOURCE_DIR}/include/fusegrad/version.hpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(STRINGS "${header}" numbers REGEX "^#define FG_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM numbers REPLACE ".* " "")
list(JOIN numbers . fusegrad_VERSION)
set(fusegrad_VERSION ${fusegrad_VERSION} CACHE INTERNAL "")
