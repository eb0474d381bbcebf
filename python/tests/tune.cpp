// Prints an imported policy's action before and after one step, and exports it.
#include "Policy.hpp"
#include "run.hpp"

struct Flat {
  Policy policy;

  constexpr auto operator()(const auto& all) const {
    return policy(fg::slice<0, 6>(all), fg::slice<6, 10>(all), fg::slice<16, 10>(all));
  }
};

int main() {
  const auto inputs = read_vector<fg::Vec<26>>();
  Flat model{trained_Policy}, loaded;
  print(std::get<0>(model(inputs)));

  fg::SGD<Flat> sgd({.lr = 0.01});
  const auto loss = [](const Flat& net, auto x) { return sum(square(std::get<0>(net(x)))); };
  fg::train_step(loss, model, sgd, fg::rows<26>(inputs.data(), 1));
  fg::save("tuned.safetensors", model);
  fg::load("tuned.safetensors", loaded);
  print(std::get<0>(loaded(inputs)));
  fg::export_c<26>("policy.h", "policy", loaded);
}
