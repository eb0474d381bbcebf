// What differs between systems and standard libraries. It uses nothing that Windows lacks.
#include <filesystem>
#include <fstream>
#include <random>

#include "support/check.hpp"

namespace {

namespace fs = std::filesystem;

// No Windows code page has all of its letters.
struct Folder {
  fs::path path = fs::temp_directory_path() / u8"prüf-данные-模型-";

  Folder() { fs::create_directory(path += std::to_string(std::random_device{}())); }
  ~Folder() { fs::remove_all(path); }

  auto count() const { return std::distance(fs::directory_iterator(path), {}); }
};

}  // namespace

TEST_CASE("a second save replaces the first, at a path that is not ASCII") {
  const Folder folder;
  const fs::path file = folder.path / u8"größe-Ω.safetensors";
  fg::Linear<3, 2> saved, loaded;
  for (const float bias : {1.5F, -2.5F}) {
    saved.bias[1] = bias;
    fg::save(file, saved);
    fg::load(file, loaded);
    CHECK(loaded.bias[1] == bias);
    CHECK(fs::exists(file));
    CHECK(folder.count() == 1);
  }
  CHECK_FAILS(fg::load(folder.path / u8"fehlt-Ω", loaded), "fehlt-Ω");
}

TEST_CASE("a save that fails leaves nothing behind") {
  const Folder folder;
  fs::create_directories(folder.path / "taken" / "inside");
  CHECK_FAILS(fg::save(folder.path / "taken", fg::Linear<3, 2>{}), "cannot write");
  CHECK(folder.count() == 1);
}

TEST_CASE("a table's numbers are rounded once, to the ends of the range") {
  const Folder folder;
  const fs::path file = folder.path / u8"größe.csv";
  const auto read = [&](const std::string& cell) {
    std::ofstream(file, std::ios::binary) << "u,y\r\n1,2\r\n3," << cell << "\r\n";
    return fg::load_table(file)(1, 1);
  };
  CHECK(read("-1.25e2") == -125);
  CHECK(read("1.00000005960464477539062500001") == 0x1.000002p0F);  // In double, it is a tie.
  CHECK(read("1e-45") == 0x1p-149F);
  CHECK(read("1e-60") == 0);
  CHECK_FAILS(read("1e39"), "1e39");
  CHECK_FAILS(read("0x10"), "0x10");
}
