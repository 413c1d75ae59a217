// What a service needs over a long life.
#include <barrier>
#include <deque>

#include "poprt/runtime/lightrunner.hpp"
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

// Sanitizers are slow, and hold on to freed memory. AddressSanitizer looks for leaks itself.
#if defined(__SANITIZE_ADDRESS__) || defined(_GLIBCXX_TSAN)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

int64_t residentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

int64_t entriesIn(const std::string& folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

TEST(Endurance, EachOfManyClientsGetsItsOwnRows) {
  constexpr int kClients = 32;
  constexpr int kRequestsEach = (kSanitized ? 6'400 : 200'000) / kClients;
  ModelRunner runner(rowModel(),
                     {.timeoutNS = 200us,
                      .batchingDim = 0,
                      .replicaIdToDevice = {{0, DeviceManager().getDevice(1)}, {1, DeviceManager().getDevice(1)}}});
  std::vector<int64_t> memory;
  std::barrier everyone(kClients, [&]() noexcept { memory.push_back(residentBytes()); });
  std::vector<std::jthread> clients(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients[client] = std::jthread([&, client] {
      Random random(client);
      std::deque<Rows> pending;
      for (int request = 1; request <= kRequestsEach; ++request) {
        Rows rows(random.between(1, 11), (int64_t{client} * kRequestsEach + request) * 100);
        if (random.flip()) {
          rows.run(runner);
          EXPECT_TRUE(rows.isRight());
        } else {
          pending.emplace_back(std::move(rows)).send(runner);
        }
        for (; pending.size() > (request < kRequestsEach ? 3 : 0); pending.pop_front())
          EXPECT_TRUE(pending.front().succeeds());
        if (request == kRequestsEach / 10 || request == kRequestsEach) everyone.arrive_and_wait();
      }
    });
  }
  clients.clear();
  EXPECT_EQ(runner.getStatistics().requests, kClients * kRequestsEach);
  EXPECT_TRUE(kSanitized || memory.at(1) - memory.at(0) < 1'000'000) << memory.at(1) - memory.at(0);
}

TEST(Endurance, RequestsOfRandomShapesAreRightAndMemoryStopsGrowing) {
  constexpr int kClients = 16;
  constexpr int kRequestsEach = (kSanitized ? 1'600 : 100'000) / kClients;
  ModelRunner runner(Compiler::compile(
      onnxModel("g (int64[rows,columns] x) => (int64[?,?] y) { t = Transpose(x) y = Add(t, t) }"), {}));
  std::vector<int64_t> memory;
  std::barrier everyone(kClients, [&]() noexcept { memory.push_back(residentBytes()); });
  std::vector<std::jthread> clients(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients[client] = std::jthread([&, client] {
      Random random(client);
      for (int request = 1; request <= kRequestsEach; ++request) {
        const int64_t rows = random.between(0, 20);
        const int64_t columns = random.between(0, 20);
        const int64_t first = random.between(0, 1'000'000);
        std::vector<int64_t> x(rows * columns);
        std::iota(x.begin(), x.end(), first);
        const InputTensors inputs = {{"x", {{rows, columns}, x}}};
        const HostTensor y = (random.flip() ? runner.run(inputs) : runner.runAsync(inputs).get()).at("y");
        bool isRight = y.shape() == Shape{columns, rows};
        const auto* values = y.data<int64_t>();
        for (int64_t at = 0; isRight && at < rows * columns; ++at)
          isRight = values[at] == 2 * (first + at % rows * columns + at / rows);
        EXPECT_TRUE(isRight);
        if (request == kRequestsEach / 10 || request == kRequestsEach) everyone.arrive_and_wait();
      }
    });
  }
  clients.clear();
  EXPECT_TRUE(kSanitized || memory.at(1) - memory.at(0) < 2'000'000) << memory.at(1) - memory.at(0);
}

TEST(Endurance, LoadingAndUnloadingLeaksNothing) {
  const Folder folder;
  rowModel()->save(folder / "model.popef");
  const auto cycle = [&] {
    ModelRunner runner(folder / "model.popef");
    EXPECT_TRUE(Rows(8).send(runner).succeeds());
    LightRunner light(Executable(folder / "model.popef").getPopefModel());
    EXPECT_TRUE(Rows(4).send(light).succeeds());
  };
  const auto threads = [] {
    std::this_thread::sleep_for(20ms);  // A thread is listed for a moment after it has been joined.
    return entriesIn("/proc/self/task");
  };
  cycle();
  const std::array before = {threads(), entriesIn("/proc/self/fd"), residentBytes()};
  for (int turn = 0; turn < 500; ++turn) cycle();
  EXPECT_LE(threads(), before[0]);
  EXPECT_EQ(entriesIn("/proc/self/fd"), before[1]);
  EXPECT_TRUE(kSanitized || residentBytes() - before[2] < 200'000) << residentBytes() - before[2];
  EXPECT_THAT(readFile("/proc/self/maps"), Not(HasSubstr("model.popef")));
}

TEST(Endurance, AnIdleRunnerSleeps) {
  ModelRunner runner(rowModel(), {.timeoutNS = 100us, .batchingDim = 0});
  Rows(5).run(runner);
  std::this_thread::sleep_for(100ms);
  rusage before{};
  rusage after{};
  const std::clock_t start = std::clock();
  getrusage(RUSAGE_SELF, &before);
  std::this_thread::sleep_for(200ms);
  getrusage(RUSAGE_SELF, &after);
  EXPECT_LT(after.ru_nvcsw - before.ru_nvcsw, 10);       // It does not poll,
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);  // and it does not spin.
}

TEST(Endurance, CompilingOverAnArchiveLeavesItsRunnerAlone) {
  const Folder folder;
  const auto compileAdding = [&](int number) {
    Compiler::compileAndExport(
        onnxModel(formatted("g (float x) => (float y) <float w = {{{}}}> {{ y = Add(x, w) }}", number)), {},
        folder / "model.popef");
  };
  compileAdding(1);
  ModelRunner runner(folder / "model.popef");
  for (int number = 2; number < 5; ++number) {
    compileAdding(number);
    ModelRunner fresh(folder / "model.popef");
    EXPECT_TRUE(isClose(execute(fresh, {floats({}, {0})})[0], floats({}, {1.0 * number})));
    EXPECT_TRUE(isClose(execute(runner, {floats({}, {0})})[0], floats({}, {1})));
  }
}

}  // namespace
}  // namespace poprt::test
