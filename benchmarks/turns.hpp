// Measuring two things in turns, which cancels most of a shared machine's noise.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

/// Wall-clock.
inline double secondsFor(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Calls `work(index)` on each of several threads.
inline double secondsOnThreads(int threads, const std::function<void(int)>& work) {
  return secondsFor([&] {
    std::vector<std::future<void>> running(threads);
    for (int index = 0; index < threads; ++index) running[index] = std::async(std::launch::async, work, index);
    for (std::future<void>& thread : running) thread.get();
  });
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Prints a row of a table: the median of each side, and that of their ratios.
inline void compareInTurns(const std::string& label, int pairs, const std::function<double()>& first,
                           const std::function<double()>& second) {
  const auto take = [](const std::function<double()>& turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // The other side's threads spin for a while.
    return turn();
  };
  take(first);
  take(second);
  std::vector<double> firsts(pairs);
  std::vector<double> seconds(pairs);
  std::vector<double> ratios(pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    firsts[pair] = take(first);
    seconds[pair] = take(second);
    ratios[pair] = firsts[pair] / seconds[pair];
  }
  std::printf("| %s | %.4g | %.4g | **%.2f** |\n", label.c_str(), median(firsts), median(seconds), median(ratios));
  std::fflush(stdout);
}
