// The forms of peers.py, which runs as a child process and takes its turns with the others (Linux).
#pragma once

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "contender.hpp"

namespace bench {

class PythonPeers {
 public:
  // Adds the child's forms, and then moves this thread to the child's core.
  PythonPeers(const std::string& python, const std::string& workload, Forms& forms) {
    for (const Form& form : forms) form.run(1);  // Threads start first, and keep all the cores.
    start(python, workload);
    int count = 0;
    int core = 0;
    expect(std::fscanf(answers_, "%d %d", &count, &core) == 2);
    for (int number = 0; number < count; ++number) {
      Form form{.contender = "", .run = [this, number](int calls) { run(number, calls); }};
      char name[32];
      expect(std::fscanf(answers_, "%31s %d", name, &form.repeats) == 2);
      form.contender = name;
      forms.push_back(form);
    }
    cpu_set_t one{};
    CPU_SET(core, &one);
    sched_getaffinity(0, sizeof all_cores_, &all_cores_);
    sched_setaffinity(0, sizeof one, &one);
  }

  ~PythonPeers() {
    sched_setaffinity(0, sizeof all_cores_, &all_cores_);
    std::fclose(requests_);
    std::fclose(answers_);
    waitpid(child_, nullptr, 0);
  }

  PythonPeers(const PythonPeers&) = delete;
  PythonPeers& operator=(const PythonPeers&) = delete;

 private:
  static void expect(bool success) {
    if (success) return;
    std::fputs("bench: the Python peers failed\n", stderr);
    std::exit(1);
  }

  void start(const std::string& python, const std::string& workload) {
    int down[2] = {};
    int up[2] = {};
    expect(pipe(down) == 0 && pipe(up) == 0);
    std::signal(SIGPIPE, SIG_IGN);
    child_ = fork();
    if (child_ == 0) {
      dup2(down[0], STDIN_FILENO);
      dup2(up[1], STDOUT_FILENO);
      for (const int end : {down[0], down[1], up[0], up[1]}) close(end);
      execl(python.c_str(), python.c_str(), BENCH_PEERS_SCRIPT, workload.c_str(), nullptr);
      _exit(1);
    }
    close(down[0]);
    close(up[1]);
    requests_ = fdopen(down[1], "w");
    answers_ = fdopen(up[0], "r");
    expect(child_ > 0 && requests_ != nullptr && answers_ != nullptr);
  }

  void run(int number, int calls) const {
    std::fprintf(requests_, "%d %d\n", number, calls);
    std::fflush(requests_);
    int done = 0;
    expect(std::fscanf(answers_, "%d", &done) == 1 && done == calls);
  }

  pid_t child_ = 0;
  std::FILE* requests_ = nullptr;
  std::FILE* answers_ = nullptr;
  cpu_set_t all_cores_{};
};

}  // namespace bench
