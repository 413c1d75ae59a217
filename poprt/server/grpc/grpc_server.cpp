#include "poprt/server/grpc/grpc_server.hpp"

#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <mutex>
#include <set>

#include "poprt/server/grpc/methods.hpp"

namespace poprt::server {
namespace {

grpc::StatusCode grpcCodeOf(Status status) {
  switch (status) {
    case Status::kInvalid: return grpc::INVALID_ARGUMENT;
    case Status::kUnauthenticated: return grpc::UNAUTHENTICATED;
    case Status::kForbidden: return grpc::PERMISSION_DENIED;
    case Status::kNotFound: return grpc::NOT_FOUND;
    case Status::kWrongMethod:
    case Status::kUnsupported: return grpc::UNIMPLEMENTED;
    case Status::kTooLarge:
    case Status::kOverloaded: return grpc::RESOURCE_EXHAUSTED;
    case Status::kCancelled: return grpc::CANCELLED;
    case Status::kInternal: return grpc::INTERNAL;
    case Status::kUnavailable: return grpc::UNAVAILABLE;
    case Status::kDeadline: return grpc::DEADLINE_EXCEEDED;
  }
  return grpc::INTERNAL;
}

/// Takes the bytes without a copy.
grpc::ByteBuffer toBuffer(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); }, owned);
  return {&slice, 1};
}

/// One call: a single message, or a stream of them whose answers go out in the same order. Every event ends in
/// `advance`, which starts whatever can go next. There is at most one read and one write under way.
class Reactor final : public grpc::ServerGenericBidiReactor, public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(Service& service, grpc::GenericCallbackServerContext& context, std::function<void(Reactor&)> atEnd)
      : service_(service), context_(context), method_(context.method()), atEnd_(std::move(atEnd)) {}

  void start(std::string_view authorization) {
    const std::scoped_lock lock(mutex_);
    try {
      checkCall(service_, method_, authorization);
    } catch (const Refusal& refusal) {
      stopReading(refusal);
    }
    advance();
  }

  /// What has been read is still answered.
  void drain() {
    const std::scoped_lock lock(mutex_);
    if (!isLastRead_ && !isHandling_) stopReading({Status::kUnavailable, "the server is shutting down"});
    isDraining_ = true;
    advance();
  }

  /// An answer that is never taken would keep its memory for ever.
  void cancelIfStalled() {
    const std::scoped_lock lock(mutex_);
    if (isWriting_ && Clock::now() - writingSince_ > service_.settings().idleTime) context_.TryCancel();
  }

  void OnReadDone(bool hasMessage) override {
    std::unique_lock lock(mutex_);
    isReading_ = false;
    if (!hasMessage && !isStreaming(method_) && !isLastRead_)
      stopReading({Status::kInvalid, "the call has no message"});
    if (hasMessage && !isLastRead_) {
      isLastRead_ = !isStreaming(method_);
      isHandling_ = true;  // The next read waits, which keeps a sequence's requests in order.
      const auto slot = slots_.emplace_back(std::make_shared<Slot>(service_.budget()));
      lock.unlock();
      handle(slot);
      lock.lock();
      isHandling_ = false;
      if (isDraining_) return drain();
    }
    isLastRead_ = isLastRead_ || !hasMessage;
    advance();
  }

  void OnWriteDone(bool /*isSent*/) override {
    const std::scoped_lock lock(mutex_);
    isWriting_ = false;
    outgoing_.Clear();
    slots_.pop_front();
    advance();
  }

  // A client's deadline comes this way too.
  void OnCancel() override { cancellation_.cancel(); }
  void OnDone() override { atEnd_(*this); }

 private:
  /// A message from when it is read until its answer is written.
  struct Slot {
    explicit Slot(MemoryBudget& budget) : memory(budget) {}

    MemoryBudget::Share memory;
    std::optional<std::variant<std::string, Refusal>> answer;
  };

  void handle(const std::shared_ptr<Slot>& slot) {
    const auto reply = [self = shared_from_this(), slot](std::variant<std::string, Refusal> answer) {
      const std::scoped_lock lock(self->mutex_);
      if (const auto* bytes = std::get_if<std::string>(&answer)) slot->memory.set(bytes->size());
      slot->answer = std::move(answer);
      self->advance();
    };
    grpc::Slice bytes;
    try {
      // A health check has no bytes, and is answered however full the memory is.
      if (incoming_.Length() > 0) slot->memory.claim(incoming_.Length());
      if (!incoming_.DumpToSingleSlice(&bytes).ok()) fail("the message cannot be decompressed");
    } catch (const Error&) {
      incoming_.Clear();
      return reply(refusalOf(method_, std::current_exception()));
    }
    incoming_.Clear();
    callMethod(service_, method_, {reinterpret_cast<const char*>(bytes.begin()), bytes.size()},
               {cancellation_, &slot->memory}, reply);
  }

  void stopReading(const Refusal& refusal) {
    isLastRead_ = true;
    status_ = {grpcCodeOf(refusal.status()), refusal.what()};
  }

  void advance() {
    constexpr std::size_t kMostUnanswered = 256;  // Past that, flow control holds the client back.
    if (isFinished_) return;
    while (!isWriting_ && !slots_.empty() && slots_.front()->answer) {
      if (const auto* refusal = std::get_if<Refusal>(&*slots_.front()->answer)) {
        stopReading(*refusal);
        slots_.pop_front();
        continue;
      }
      outgoing_ = toBuffer(std::get<std::string>(std::move(*slots_.front()->answer)));
      isWriting_ = true;
      writingSince_ = Clock::now();
      StartWrite(&outgoing_);
    }
    if (isHandling_) return;
    if (isLastRead_ && slots_.empty()) {
      isFinished_ = true;
      Finish(status_);
    } else if (!isLastRead_ && !isReading_ && slots_.size() < kMostUnanswered) {
      isReading_ = true;
      StartRead(&incoming_);
    }
  }

  Service& service_;
  grpc::GenericCallbackServerContext& context_;  // It ends with OnDone.
  const std::string method_;
  const std::function<void(Reactor&)> atEnd_;
  const runtime::Cancellation cancellation_;

  std::recursive_mutex mutex_;
  std::deque<std::shared_ptr<Slot>> slots_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  grpc::Status status_;
  Clock::time_point writingSince_;
  bool isReading_ = false;
  bool isHandling_ = false;
  bool isWriting_ = false;
  bool isLastRead_ = false;
  bool isDraining_ = false;
  bool isFinished_ = false;
};

std::shared_ptr<grpc::ServerCredentials> credentialsFor(const Settings& settings) {
  if (settings.tlsCertificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({settings.tlsKey, settings.tlsCertificate});
  return grpc::SslServerCredentials(options);
}

}  // namespace

class GrpcServer::Listener final : public grpc::CallbackGenericService {
 public:
  Listener(Service& service, const std::string& host) : service_(service) {
    const Settings& settings = service.settings();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(formatted("{}:{}", host, settings.grpcPort), credentialsFor(settings), &port_);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT,
                               0);  // Or a second server would quietly take half of the calls.
    builder.SetMaxReceiveMessageSize(static_cast<int>(std::min<std::size_t>(settings.maxBodyBytes, INT32_MAX)));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(2 * settings.maxMemoryBytes));
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_) fail("choose another --grpc_port: cannot listen on {} port {}", host, settings.grpcPort);
  }

  int port() const { return port_; }

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto reactor = std::make_shared<Reactor>(service_, *context, [this](Reactor& ended) {
      const std::shared_ptr<Reactor> last = ended.shared_from_this();
      const std::scoped_lock lock(mutex_);
      reactors_.erase(last);
    });
    std::unique_lock lock(mutex_);
    reactors_.insert(reactor);
    lock.unlock();
    const auto header = context->client_metadata().find("authorization");
    if (isDraining_) reactor->drain();
    reactor->start(header == context->client_metadata().end()
                       ? ""
                       : std::string_view(header->second.data(), header->second.size()));
    return reactor.get();
  }

  void drain(Clock::time_point deadline) {
    isDraining_ = true;
    for (const std::shared_ptr<Reactor>& reactor : reactors()) reactor->drain();
    server_->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
  }

  void cancelStalled() {
    for (const std::shared_ptr<Reactor>& reactor : reactors()) reactor->cancelIfStalled();
  }

 private:
  std::set<std::shared_ptr<Reactor>> reactors() {
    const std::scoped_lock lock(mutex_);
    return reactors_;
  }

  Service& service_;
  int port_ = 0;
  std::mutex mutex_;
  std::set<std::shared_ptr<Reactor>> reactors_;
  std::atomic<bool> isDraining_ = false;
  std::unique_ptr<grpc::Server> server_;
};

GrpcServer::GrpcServer(Service& service, const std::string& host)
    : listener_(std::make_unique<Listener>(service, host)) {}

GrpcServer::~GrpcServer() = default;

int GrpcServer::port() const { return listener_->port(); }

void GrpcServer::cancelStalled() { listener_->cancelStalled(); }

void GrpcServer::drain(Clock::time_point deadline) { listener_->drain(deadline); }

}  // namespace poprt::server
