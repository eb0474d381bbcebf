// Scores least_squares, with its default options, on NIST's nonlinear regression problems:
// nist FOLDER. It takes those .dat files that the folder has, as NIST publishes them.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <fusegrad/fusegrad.hpp>
#include <numbers>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr double pi = std::numbers::pi;

struct Problem {
  std::vector<double> starts[2], values, deviations, data;
};

Problem read(const std::filesystem::path& path) {
  Problem problem;
  std::ifstream file(path);
  int headings = 0;  // The numbers follow the second "Data:".
  for (std::string line; headings < 2 && std::getline(file, line);) {
    std::istringstream words(line);
    std::string name, sign;
    double first = 0, second = 0, value = 0, deviation = 0;
    if (words >> name >> sign >> first >> second >> value >> deviation && sign == "=") {
      problem.starts[0].push_back(first), problem.starts[1].push_back(second);
      problem.values.push_back(value), problem.deviations.push_back(deviation);
    }
    headings += name == "Data:" ? 1 : 0;
  }
  for (double number = 0; file >> number;) problem.data.push_back(number);
  return problem;
}

double digits(const auto& found, const std::vector<double>& certified) {
  double error = 1e-11;
  for (std::size_t i = 0; i < certified.size(); ++i)
    error = std::max(error, std::fabs(found.data()[i] / certified[i] - 1));
  return -std::log10(error);
}

template <int N, int Columns = 2, class Curve>
void score(const std::filesystem::path& folder, const std::vector<std::string>& names,
           Curve /*curve*/) {
  const auto residual = [](auto b, auto row) {
    if constexpr (Columns == 2)
      return Curve{}(b, row[1]) - row[0];
    else
      return Curve{}(b, row[1], row[2]) - fg::log(row[0]);
  };
  for (const std::string& name : names) {
    const Problem problem = read(folder / (name + ".dat"));
    for (int start = 0; start < 2 && !problem.data.empty(); ++start) {
      fg::Vec<N, double> b;
      fg::vector_to_parameters(problem.starts[start], b);
      fg::LevenbergMarquardt<fg::Vec<N, double>> solver;
      const auto report = fg::least_squares(residual, b, solver, fg::rows<Columns>(problem.data));
      std::printf("%-9s start %d: %4.1f digits, errors %4.1f; %s\n", name.c_str(), start + 1,
                  digits(b, problem.values), digits(solver.standard_errors(), problem.deviations),
                  report.text().c_str());
    }
  }
}

constexpr auto bell(auto x, auto centre, auto width) {
  return fg::exp(-square((x - centre) / width));
}
constexpr auto wave(auto x, auto period, auto a, auto b) {
  return a * fg::cos(2 * pi * x / period) + b * fg::sin(2 * pi * x / period);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return std::fputs("usage: nist FOLDER\n", stderr), 2;
  const std::filesystem::path in = argv[1];
  score<2>(in, {"Misra1a", "BoxBOD"}, [](auto b, auto x) { return b[0] * (1 - exp(-b[1] * x)); });
  score<2>(in, {"Misra1b"}, [](auto b, auto x) { return b[0] * (1 - pow(1 + b[1] * x / 2, -2)); });
  score<2>(in, {"Misra1c"},
           [](auto b, auto x) { return b[0] * (1 - pow(1 + 2 * b[1] * x, -0.5)); });
  score<2>(in, {"Misra1d"}, [](auto b, auto x) { return b[0] * b[1] * x / (1 + b[1] * x); });
  score<2>(in, {"DanWood"}, [](auto b, auto x) { return b[0] * pow(x, b[1]); });
  score<3>(in, {"Chwirut1", "Chwirut2"},
           [](auto b, auto x) { return exp(-b[0] * x) / (b[1] + b[2] * x); });
  score<3>(in, {"Bennett5"}, [](auto b, auto x) { return b[0] * pow(b[1] + x, -1 / b[2]); });
  score<3>(in, {"MGH10"}, [](auto b, auto x) { return b[0] * exp(b[1] / (x + b[2])); });
  score<3>(in, {"Rat42"}, [](auto b, auto x) { return b[0] / (1 + exp(b[1] - b[2] * x)); });
  score<3>(in, {"Eckerle4"},
           [](auto b, auto x) { return b[0] / b[1] * exp(-square((x - b[2]) / b[1]) / 2); });
  score<3, 3>(in, {"Nelson"},
              [](auto b, auto x, auto z) { return b[0] - b[1] * x * exp(-b[2] * z); });
  score<4>(in, {"Rat43"},
           [](auto b, auto x) { return b[0] / pow(1 + exp(b[1] - b[2] * x), 1 / b[3]); });
  score<4>(in, {"MGH09"},
           [](auto b, auto x) { return b[0] * x * (x + b[1]) / (x * x + x * b[2] + b[3]); });
  score<4>(in, {"Roszman1"},
           [](auto b, auto x) { return b[0] - b[1] * x - atan(b[2] / (x - b[3])) / pi; });
  score<5>(in, {"MGH17"},
           [](auto b, auto x) { return b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]); });
  score<5>(in, {"Kirby2"}, [](auto b, auto x) {
    return (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4]));
  });
  score<6>(in, {"Lanczos1", "Lanczos2", "Lanczos3"}, [](auto b, auto x) {
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x);
  });
  score<7>(in, {"Hahn1", "Thurber"}, [](auto b, auto x) {
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])));
  });
  score<8>(in, {"Gauss1", "Gauss2", "Gauss3"}, [](auto b, auto x) {
    return b[0] * exp(-b[1] * x) + b[2] * bell(x, b[3], b[4]) + b[5] * bell(x, b[6], b[7]);
  });
  score<9>(in, {"ENSO"}, [](auto b, auto x) {
    return b[0] + wave(x, 12, b[1], b[2]) + wave(x, b[3], b[4], b[5]) + wave(x, b[6], b[7], b[8]);
  });
}
