// Devices, and their faults.
#include "tests/poprt/runtime/fixtures.hpp"

namespace poprt::test {
namespace {

TEST(DeviceManager, AttachesEachIpuOnceUntilItIsReleased) {
  DeviceManager manager;
  ASSERT_EQ(manager.getNumDevices(), 16);
  auto third = manager.getSpecificDevice(3);
  EXPECT_EQ(third->ipuVersion(), manager.ipuHardwareVersion());
  EXPECT_ERROR(DeviceManager().getSpecificDevice(3), "device 3 is already attached");
  EXPECT_ERROR(manager.getSpecificDevice(16), "there is no device 16");
  EXPECT_ERROR(manager.getDevice(16), "too few of the pool's 16 are free");
  EXPECT_ERROR(manager.getDevice(0), "cannot attach 0 IPUs");
  {
    const ModelRunner runner(rowModel(), {.replicaIdToDevice = {{0, std::exchange(third, nullptr)}}});
    EXPECT_ERROR(manager.getSpecificDevice(3), "already attached");
  }
  EXPECT_EQ(manager.getDevice(16)->device()->numIpus(), 16);
}

TEST(DeviceManager, AnArchiveForTheCpuTakesNoIpu) {
  const auto all = DeviceManager().getDevice(16);
  const auto model = onnxModel("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  ModelRunner runner(Compiler::compile(model, {}, {.ipuVersion = "cpu"}), {.deviceWaitConfig = {0, 0}});
  EXPECT_TRUE(isClose(execute(runner, {floats({2}, {1, 2})}).at(0), floats({2}, {-1, -2})));
}

TEST(DeviceManager, ARunnerWaitsForAFreeIpu) {
  auto all = DeviceManager().getDevice(16);
  EXPECT_ERROR(ModelRunner(rowModel(), {.deviceWaitConfig = {0, 600}}), "after 0 s");
  for (const DeviceWaitConfig wait : {DeviceWaitConfig(600, 0), DeviceWaitConfig(1, 600)}) {
    auto runner = std::async(std::launch::async, [&] { return ModelRunner(rowModel(), {.deviceWaitConfig = wait}); });
    EXPECT_EQ(runner.wait_for(30ms), std::future_status::timeout);
    all = nullptr;
    EXPECT_EQ(runner.get().getDevices().size(), 1);
    all = DeviceManager().getDevice(16);
  }
}

TEST(DeviceManager, TheArchiveMustSuitTheDevice) {
  const auto on = [](const std::shared_ptr<Device>& device) {
    return RuntimeConfig{.replicaIdToDevice = {{0, device}}};
  };
  const auto forTarget = [](const std::string& target) {
    return Compiler::compile(onnxModel("g (float[2] x) => (float[2] y) { y = Neg(x) }"), {}, {.ipuVersion = target});
  };
  EXPECT_ERROR(ModelRunner(forTarget("ipu2"), on(DeviceManager().getDevice(1))),
               "is for ipu2, but the device is ipu21");
  EXPECT_ERROR(ModelRunner(rowModel(), on(DeviceManager().getDevice(2))), "for 1 IPU(s), but the device has 2");
  EXPECT_EQ(ModelRunner(forTarget("ipu2")).getDevices().at(0)->ipuVersion(), "ipu2");

  const auto device = DeviceManager("ipu2").getDevice(1);
  const ModelRunner runner(forTarget("cpu"), on(device));
  EXPECT_ERROR(ModelRunner(forTarget("ipu2"), on(device)), "in use by another runner");
  EXPECT_ERROR(ModelRunner(forTarget("ipu2"), on(std::make_shared<Device>(device->device()))), "in use");
}

/// Whether the request after a fault succeeds by itself, and whether it does after resetDevices.
template <typename Fault>
std::pair<bool, bool> recoveryFrom(const Fault& fault, bool autoReset) {
  ModelRunner runner(rowModel(), {.autoReset = autoReset});
  const auto works = [&] {
    Rows rows(4);
    const std::string message = errorFrom<Fault>([&] { rows.run(runner); });
    EXPECT_EQ(message, rows.isRight() ? "(no error)" : "injected");
    return rows.isRight();
  };
  runner.getDevices().at(0)->injectFault(fault, 1);
  EXPECT_TRUE(works());
  EXPECT_FALSE(works());
  const bool byItself = works();
  errorFrom<Fault>([&] { runner.resetDevices(); });
  const bool inTheEnd = works();
  EXPECT_EQ(runner.getStatistics().deviceResets, inTheEnd ? 1 : 0);
  return {byItself, inTheEnd};
}

TEST(Faults, EachKindHasItsOwnCure) {
  for (const bool autoReset : {false, true}) {
    EXPECT_EQ(recoveryFrom(ApplicationRuntimeError("injected"), autoReset), std::pair(autoReset, true));
    EXPECT_EQ(recoveryFrom(RecoverableRuntimeError(RecoveryAction::IPU_RESET, "injected"), autoReset),
              std::pair(autoReset, true));
    EXPECT_EQ(recoveryFrom(RecoverableRuntimeError(RecoveryAction::FULL_RESET, "injected"), autoReset),
              std::pair(false, true));
    EXPECT_EQ(recoveryFrom(UnrecoverableRuntimeError("injected"), autoReset), std::pair(false, false));
    EXPECT_EQ(recoveryFrom(std::logic_error("injected"), autoReset), std::pair(false, false));
  }
}

TEST(Faults, AHostThatIsShortOfMemoryOrThreadsFailsOneRequest) {
  ModelRunner runner(rowModel());
  const auto expectToPass = [&]<typename Shortage>(const Shortage& shortage) {
    Rows rows(4);
    runner.getDevices().at(0)->injectFault(shortage, 0);
    EXPECT_THROW(rows.run(runner), Shortage);
    EXPECT_TRUE(rows.send(runner).succeeds());
  };
  expectToPass(std::bad_alloc());
  expectToPass(std::system_error(std::make_error_code(std::errc::resource_unavailable_try_again)));
}

TEST(Faults, QueuedRequestsFailUnlessTheDeviceResets) {
  for (const bool autoReset : {false, true}) {
    const Watched watched;
    std::vector<Rows> requests = {Rows(4), Rows(4), Rows(4), Rows(1)};
    ModelRunner runner(rowModel(), {.timeoutNS = 0ns,
                                    .batchingDim = 0,
                                    .ringBufferSizeMultiplier = 4,
                                    .autoReset = autoReset,
                                    .replicaIdToDevice = {{0, watched.device}}});
    watched->hold();
    watched.device->injectFault(ApplicationRuntimeError("injected"), 1);
    for (Rows& rows : requests) rows.send(runner);
    watched->hold(false);
    EXPECT_TRUE(requests[0].succeeds());
    EXPECT_THROW(requests[1].future.get(), ApplicationRuntimeError);
    if (autoReset) {
      EXPECT_TRUE(requests[2].succeeds() && requests[3].isStillWaiting());
    } else {
      EXPECT_THROW(requests[2].future.get(), ApplicationRuntimeError);
      EXPECT_THROW(requests[3].future.get(), ApplicationRuntimeError);  // Though it would have waited for ever.
    }
  }
}

TEST(Faults, OtherReplicasCarryOn) {
  const auto broken = DeviceManager().getDevice(1);
  {
    ModelRunner runner(rowModel(), {.replicaIdToDevice = {{0, broken}, {1, DeviceManager().getDevice(1)}}});
    broken->injectFault(UnrecoverableRuntimeError("injected"));
    EXPECT_THROW(Rows(4).run(runner), UnrecoverableRuntimeError);
    EXPECT_TRUE(Rows(40).send(runner).succeeds());
  }
  EXPECT_THROW(ModelRunner(rowModel(), {.replicaIdToDevice = {{0, broken}}}), UnrecoverableRuntimeError);
}

TEST(Faults, EveryFutureCompletesAndThenItsBuffersAreFree) {
  Random random;
  for (int round = 0; round < 60; ++round) {
    auto runner = std::make_unique<ModelRunner>(
        rowModel(),
        RuntimeConfig{.timeoutNS = random.pick({0us, 50us}),
                      .batchingDim = 0,
                      .autoReset = random.flip(),
                      .replicaIdToDevice = {{0, DeviceManager().getDevice(1)}, {1, DeviceManager().getDevice(1)}}});
    for (const auto& [id, device] : runner->getDevices())
      device->injectFault(ApplicationRuntimeError("injected"), random.between(0, 30));

    std::vector<std::future<void>> clients;
    for (int request = 0; request < 20; ++request) {
      auto rows = std::make_unique<Rows>(random.between(1, 11), 100 * request);
      rows->send(*runner);
      // The sanitizers notice if the runner touches the buffers after this frees them.
      clients.push_back(std::async(std::launch::async, [rows = std::move(rows)]() mutable {
        const std::string error = errorFrom<ApplicationRuntimeError>([&] { EXPECT_TRUE(rows->succeeds()); });
        EXPECT_THAT(error, testing::AnyOf("(no error)", "injected"));
        rows = nullptr;
      }));
      if (request == 10) runner = std::make_unique<ModelRunner>(std::move(*runner));
    }
    runner = nullptr;
    for (std::future<void>& client : clients) client.get();
  }
}

}  // namespace
}  // namespace poprt::test
