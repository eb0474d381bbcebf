// The files of save and load. PyTorch wrote the references (see pytorch/write_fixtures.py).
#include <sys/resource.h>
#include <chrono>

#include <csignal>
#include <fusegrad/toolboxes/io/checkpoint/checksum.hpp>
#include <thread>

#include "support/check.hpp"
#include "support/files.hpp"

namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::string>;

const test::Folder folder;

struct Pair {
  fg::Linear<3, 2> encoder;
  std::array<fg::Linear<2, 2>, 2> blocks;
};

template <class Model>
Model random(int seed) {
  fg::Rng rng{seed};
  return fg::init<Model>(rng);
}

template <class Object>
std::string saved(const Object& object) {
  fg::save(folder / "saved", object);
  return folder / "saved";
}

std::string file_of(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  for (int i = 0; i < 8; ++i) length[i] = static_cast<char>(header.size() >> (8 * i));
  return folder.write("made", length + header + data);
}

std::string one_tensor(const std::string& fields, const std::string& data) {
  return file_of(R"({"value":{)" + fields + "}}", data);
}

}  // namespace

TEST_CASE("PyTorch's state_dict loads from any real type, and from within its wrappers") {
  struct Wrapped {
    fg::Linear<3, 2> fc;
  };
  for (const char* name :
       {"f32", "f64", "f16", "bf16", "data_parallel", "compiled", "compiled_part"}) {
    CAPTURE(name);
    Wrapped model;
    fg::load(test::reference_file(std::string("linear_") + name + ".safetensors"), model);
    const fg::Vec<2> y = model.fc(fg::Vec<3>{1, 0, -1});
    CHECK(test::flat(y) == std::vector<double>{-1.5, -2.5});
    CHECK(model.fc.weight(0, 1) == 2);
  }
  fg::Linear<3, 2, double> part;
  fg::load(test::reference_file("linear_data_parallel.safetensors"), part, {.prefix = "fc"});
  CHECK(part.weight(1, 0) == 4);
  Wrapped model;
  CHECK_FAILS(fg::load(test::reference_file("linear_transposed.safetensors"), model),
              "fc.weight is [3, 2] in the file, but [2, 3] here (transposed)");
  for (const char* name : {"pickled.pt", "pickled_legacy.pt"})
    CHECK_FAILS(fg::load(test::reference_file(name), model), "\n  fusegrad convert '");
  CHECK_FAILS(fg::load(folder.write("it's.onnx", "\x08\x07\x12\x07pytorch"), model),
              "fusegrad import '" + folder / "it'\\''s.onnx' --name");
}

TEST_CASE("a member may itself be named module") {
  struct Inner {
    int w = 0;
  };
  struct Outer {
    Inner module;
    int w = 0;
  };
  struct Parallel {
    Outer module;
  };
  for (const bool wrapped : {false, true}) {
    Outer outer;
    fg::load(wrapped ? saved(Parallel{{{1}, 2}}) : saved(Outer{{1}, 2}), outer);
    CHECK(std::pair(outer.module.w, outer.w) == std::pair(1, 2));
  }
}

TEST_CASE("an error lists every key that does not fit, and nothing changes") {
  struct Other {
    fg::Linear<4, 2> encoder;
    std::array<fg::Linear<2, 2>, 1> blocks;
    fg::Param<1> gain;
  };
  const std::string path = saved(random<Pair>(1));
  auto other = random<Other>(2);
  CHECK_FAILS(fg::load(path, other), "missing from the file: \"gain\"\n");
  CHECK_FAILS(fg::load(path, other),
              "unexpected in the file: \"blocks.1.bias\", \"blocks.1.weight\"");
  CHECK_FAILS(fg::load(path, other, {.strict = false}),
              "encoder.weight is [2, 3] in the file, but [2, 4] here");
  CHECK(test::flat(other) == test::flat(random<Other>(2)));
}

TEST_CASE("a load takes a part, renames keys, or allows a subset") {
  const auto pair = random<Pair>(1);
  const std::string path = saved(pair);
  fg::Linear<2, 2> block;
  for (const char* prefix : {"blocks.1", "blocks.1."}) {
    fg::load(path, block = {}, {.prefix = prefix});
    CHECK(test::flat(block) == test::flat(pair.blocks[1]));
  }
  fg::load(path, block.bias, {.prefix = "encoder.bias"});
  CHECK(block.bias[1] == pair.encoder.bias[1]);
  CHECK_FAILS(fg::load(path, block, {.prefix = "block"}), "no key lies within \"block\"");

  Pair swapped;
  fg::load(path, swapped, {.rename = {{"blocks.0", "blocks.1"}, {"blocks.1", "blocks.0"}}});
  CHECK(test::flat(swapped.blocks[0]) == test::flat(pair.blocks[1]));
  CHECK_FAILS(fg::load(path, swapped, {.rename = {{"blocks.0", "blocks.1"}}}), "would be read as");
  CHECK_FAILS(fg::load(path, swapped, {.rename = {{"decoder", "x"}}}), "as .rename asks");

  struct Tuned {
    fg::Linear<3, 2> body;
    int kept = 5;
  } tuned;
  const auto report = fg::load(path, tuned, {.rename = {{"encoder", "body"}}, .strict = false});
  CHECK(test::flat(tuned.body) == test::flat(pair.encoder));
  CHECK(tuned.kept == 5);
  CHECK(report.missing_keys == Keys{"kept"});
  CHECK(report.unexpected_keys.size() == 4);
  CHECK_FAILS(fg::load(path, tuned, {.strict = false}), "missing from the file");
}

TEST_CASE("numbers keep their bits, and change their type only if they fit") {
  enum class Phase : short { late = -300 };
  const auto all = std::tuple(true, std::int8_t{-128}, ~std::uint64_t{0}, Phase::late, 1e-310,
                              1e-42F, std::array<fg::Index, 2>{1, -2}, std::vector<int>{});
  auto copy = std::remove_const_t<decltype(all)>{};
  std::get<7>(copy) = {4};
  fg::load(saved(all), copy);
  CHECK(copy == all);

  std::uint8_t byte = 1;
  float single = 1;
  fg::load(saved(255L), byte);
  CHECK(byte == 255);
  CHECK_FAILS(fg::load(saved(256), byte), "value holds 256, which is out of range for U8");
  CHECK_FAILS(fg::load(saved(-1), byte), "holds -1");
  CHECK_FAILS(fg::load(saved(2.0), byte), "dtype \"F64\", which cannot be read as U8");
  CHECK_FAILS(fg::load(saved(1e39), single), "out of range for F32");
  fg::Param<1> weight;
  CHECK_FAILS(fg::load(saved(std::int8_t{3}), weight), "dtype \"I8\"");
  fg::load(saved(-test::infinity), weight);
  CHECK(weight[0] == -test::infinity);
}

TEST_CASE("impossible state is refused before anything changes") {
  struct Fields {
    std::size_t count = 5, batch_size = 2, key = 0, epoch = 0, position = 5;
  };
  int number = 1;
  fg::Batches batches;
  CHECK_FAILS(fg::load(saved(std::tuple(2, Fields{})), std::tie(number, batches)),
              "beyond its count");
  CHECK(number == 1);
  CHECK(batches.per_epoch() == 0);
}

TEST_CASE("what the format allows is read") {
  const std::string two = std::string("\0\0\0\x40", 4);
  struct {
    float value = 0;
  } object;
  for (
      const char* header :
      {R"({"value":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})",
       R"({ "__metadata__": null, "v\u0061lue" : {"data_offsets":[0, 4], "x":[{"a":-1e3},true,"\""],)"
       R"("shape":[1],"dtype":"F32"} }   )",
       R"({"value":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"__metadata__":{"a":"\ud83d\ude00"},)"
       R"("none":{"dtype":"F8_E4M3","shape":[0,9],"data_offsets":[0,0]}})"}) {
    fg::load(file_of(header, two), object = {}, {.strict = false});
    CHECK(object.value == 2);
  }
  CHECK(fg::load(file_of("{}", ""), std::tie()).missing_keys.empty());
}

TEST_CASE("what the format forbids is refused by its cause") {
  float x = 0;
  const std::string tensor = R"({"dtype":"F32","shape":[],"data_offsets":[0,4]})";
  const std::string f32 = R"("dtype":"F32",)";
  CHECK_FAILS(fg::load(folder / "absent", x), "No such file");
  CHECK_FAILS(fg::load(folder.write("empty", ""), x), "empty");
  CHECK_FAILS(fg::load(folder.write("text", "a,b,c\n1,2,3\n"), x), "not a safetensors file");
  CHECK_FAILS(fg::load(folder.write("lfs", "version https://git-lfs.github.com"), x),
              "git lfs pull");
  CHECK_FAILS(fg::load(folder.write("boast", std::string(8, '\x7F') + "{}"), x),
              "limit is 100000000");
  CHECK_FAILS(fg::load(file_of(R"({"value":)" + tensor + "}", "12345"), x),
              "byte 4 of the data, no tensor");
  CHECK_FAILS(fg::load(file_of(R"({"a":)" + tensor + R"(,"b":)" + tensor + "}", "1234"), x),
              "overlap");
  CHECK_FAILS(fg::load(file_of(R"({"a":)" + tensor +
                                   R"(,"a":{"dtype":"U8","shape":[],"data_offsets":[4,5]}})",
                               "12345"),
                       x),
              "\"a\" stands twice");
  CHECK_FAILS(fg::load(one_tensor(f32 + R"("shape":[2],"data_offsets":[0,4])", "1234"), x),
              "do not fit its shape");
  CHECK_FAILS(
      fg::load(one_tensor(f32 + R"("shape":[4611686018427387905],"data_offsets":[0,4])", "1234"),
               x),
      "do not fit");
  CHECK_FAILS(fg::load(one_tensor(f32 + R"("shape":[-1],"data_offsets":[0,4])", "1234"), x),
              "a whole number");
  CHECK_FAILS(fg::load(one_tensor(f32 + R"("shape":[])", "1234"), x), "data_offsets");
  CHECK_FAILS(
      fg::load(one_tensor(R"("dtype":"C64","shape":[],"data_offsets":[0,8])", "12345678"), x),
      "\"C64\"");
  CHECK_FAILS(fg::load(one_tensor(R"("x":)" + std::string(100000, '['), ""), x), "limit of 64");
  CHECK_FAILS(fg::load(file_of(std::string("{}\0", 3), ""), x), "nothing but spaces");
  CHECK_FAILS(fg::load(file_of(R"({"new":7,"__metadata__":{"fusegrad.version":"2"}})", ""), x),
              "format version 2, which is newer than this fusegrad's version 1");
}

TEST_CASE("a file that is cut short or damaged anywhere is refused, or gives the same numbers") {
  CHECK(fg::detail::crc32_of("123456789") == 0xCBF43926);  // the standard's check value
  const auto pair = random<Pair>(1);
  const std::string whole = test::bytes_of(saved(pair));
  fg::Rng rng{4};
  for (std::size_t at = 0; at < whole.size(); ++at) {
    Pair read;
    CHECK(test::error_of([&] { fg::load(folder.write("cut", whole.substr(0, at)), read); }) !=
          "no error");
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << rng.below(8));
    const std::string error =
        test::error_of([&] { fg::load(folder.write("damaged", damaged), read); });
    CHECK(test::flat(read) == test::flat(error == "no error" ? pair : Pair{}));
    if (at >= whole.size() - 80) CHECK(test::mentions(error, "checksum"));
  }
}

TEST_CASE("a save that runs out of room leaves the old file, and nothing else") {
  const test::Folder own;
  fg::save(own / "model", 7);
  const std::string old = test::bytes_of(own / "model");
  CHECK(test::status_of(test::start_process([&] {
          std::signal(SIGXFSZ, SIG_IGN);
          const rlimit limit{1000, 1000};
          setrlimit(RLIMIT_FSIZE, &limit);
          const auto save = [&] { fg::save(own / "model", std::vector<float>(100000)); };
          return test::mentions(test::error_of(save), "File too large");
        })) == 0);
  CHECK(test::bytes_of(own / "model") == old);
  CHECK(own.count() == 1);
  CHECK_FAILS(fg::save(own / "no/folder", 7), "No such file");
  CHECK_FAILS(fg::save(own / "", 7), "Is a directory");
}

TEST_CASE("a save that is killed leaves a whole file") {
  const test::Folder own;
  std::vector<int> numbers(200000);
  fg::save(own / "model", numbers);
  for (int round = 0; round < 20; ++round) {
    const pid_t child = test::start_process([&] {
      for (int value = 1; value < 10000; ++value)
        fg::save(own / "model", std::vector<int>(200000, value));
      return true;
    });
    std::this_thread::sleep_for(std::chrono::microseconds(700 * round));
    kill(child, SIGKILL);
    CHECK(test::status_of(child) == SIGKILL);
    fg::load(own / "model", numbers);
    CHECK(numbers == std::vector<int>(200000, numbers[0]));
  }
}

TEST_CASE("a save keeps a link and the file's permissions") {
  const test::Folder own;
  fs::create_symlink("model", own / "latest");
  fg::save(own / "latest", 1);
  fs::permissions(own / "model", fs::perms::owner_read | fs::perms::owner_write);
  fg::save(fs::path(own / "latest"), 2);
  int number = 0;
  fg::load(own / "model", number);
  CHECK(number == 2);
  CHECK(fs::is_symlink(own / "latest"));
  CHECK((fs::status(own / "model").permissions() & fs::perms::others_read) == fs::perms::none);
}

TEST_CASE("a header may start with white space") {
  const std::string header = R"(  {"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  struct {
    fg::Param<1> w;
  } model;
  fg::load(folder.write("spaces", length + header + std::string("\0\0\0\x40", 4)), model);
  CHECK(model.w[0] == 2);
}

namespace {

class Gain {
 public:
  explicit Gain(float first) : factors_{first, 2, 3, 4} {}
  float first() const { return factors_[0]; }
  void list_saved(auto file) { file.add("factors", factors_, {2, 2}); }

 private:
  fg::Vec<4> factors_;
};

}  // namespace

TEST_CASE("a user's class says what it saves") {
  const std::string path = folder / "gain.safetensors";
  fg::save(path, Gain(7));
  struct {
    fg::Mat<2, 2> factors;
  } plain;
  fg::load(path, plain);
  CHECK(plain.factors(1, 0) == 3);
  Gain gain(0);
  fg::load(path, gain);
  CHECK(gain.first() == 7);
}
