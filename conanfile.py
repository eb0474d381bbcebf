"""The Conan recipe: `conan create .` packs what `cmake --install` installs."""

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.cmake import CMake, cmake_layout


class Fusegrad(ConanFile):
    name = "fusegrad"
    description = "Autodiff and small neural networks on fused SIMD kernels"
    package_type = "header-library"
    settings: Any = ("os", "arch", "compiler", "build_type")
    exports_sources = (
        "CMakeLists.txt",
        "README.md",
        "cmake/*",
        "docs/*",
        "include/*",
        "single_include/*",
        "src/*",
    )
    generators = "CMakeToolchain"
    implements = ("auto_header_only",)
    test_package_folder = "tests/packages"

    def set_version(self) -> None:
        text = Path(self.recipe_folder, "include/fusegrad/version.hpp").read_text()
        self.version = ".".join(re.findall(r"#define FG_VERSION_\w+ (\d+)", text))

    def layout(self) -> None:
        cmake_layout(self)

    def build(self) -> None:
        CMake(self).configure()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        # The package's own CMake files have its components and functions.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/cmake/fusegrad"]
        self.cpp_info.bindirs = self.cpp_info.libdirs = []
        if self.settings.os == "Linux":
            self.cpp_info.system_libs = ["pthread"]
