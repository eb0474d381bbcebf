// A use of each topic. topics.sh names the topics with macros, and their headers with -include.
#include <vector>

#if !defined(FG_VERSION)  // as the linter reads it
#include <fusegrad/core.hpp>
#endif

using Net = fg::Mlp<fg::ReLU, 2, 4, 1>;

void use([[maybe_unused]] Net& net, [[maybe_unused]] std::vector<float>& data) {
  [[maybe_unused]] const auto f = [](const Net& model, auto x) { return fg::mse(model(x), 0); };
#if defined(USE_core)
  fg::Rng rng{1};
  fg::init(net, rng);
  fg::Adam<Net> adam;
  fg::Batches batches(data.size() / 2, 8, rng);
  fg::train_step(f, net, adam, fg::rows<2>(data).select(batches.next()));
  auto gradient = net;
  fg::clip_grad_norm(gradient, 1);
  fg::polyak(gradient, net, 0.5);
  data[0] = net(fg::Vec<2>{1, 2})[0];
#endif
#if defined(USE_io)
  fg::save("net.safetensors", net);
  fg::load("net.safetensors", net);
  fg::save_table("out.npy", fg::load_table("in.csv"));
#endif
#if defined(USE_solve)
  fg::LevenbergMarquardt<Net> solver;
  fg::least_squares(f, net, solver, fg::rows<2>(data));
  fg::LBFGS<Net> lbfgs;
  fg::minimize(f, net, lbfgs, fg::rows<2>(data));
#endif
#if defined(USE_arrays)
  fg::array(data) = fg::tanh(fg::array(data)) / fg::value(fg::norm(fg::array(data)));
#endif
#if defined(USE_export)
  fg::export_c("net.h", "net", net);
#endif
#if defined(USE_inspect)
  fg::explain(f, net, fg::rows<2>(data));
  fg::check_gradient(f, net, fg::Vec<2>{});
  fg::summary(net);
#endif
#if defined(USE_threads)
  fg::parallel_for(fg::Threads{2}, data.size(), [&](std::size_t i) { data[i] = 0; });
#endif
}
