#include "poprt/server/http/http_server.hpp"

#include <poll.h>

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <set>
#include <thread>

#include "poprt/logging.hpp"
#include "poprt/server/http/routes.hpp"

namespace poprt::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

using TlsStream = asio::ssl::stream<boost::beast::tcp_stream&>;

/// A plain or a TLS stream behind one type, so that HTTP's templates are compiled once.
class Transport {
 public:
  using executor_type = asio::any_io_executor;

  Transport(tcp::socket socket, asio::ssl::context* context) : plain(std::move(socket)) {
    if (context != nullptr) tls.emplace(plain, *context);
  }

  // NOLINTBEGIN(readability-identifier-naming, misc-no-recursion): Asio chooses the names, and its loops are callbacks.
  executor_type get_executor() { return plain.get_executor(); }
  void async_read_some(const auto& buffers, auto&& handler) {
    const asio::mutable_buffer first = *asio::buffer_sequence_begin(buffers);
    Handler erased(std::forward<decltype(handler)>(handler));
    tls ? tls->async_read_some(first, std::move(erased)) : plain.async_read_some(first, std::move(erased));
  }
  void async_write_some(const auto& buffers, auto&& handler) {
    const std::vector<asio::const_buffer> list(asio::buffer_sequence_begin(buffers),
                                               asio::buffer_sequence_end(buffers));
    Handler erased(std::forward<decltype(handler)>(handler));
    tls ? tls->async_write_some(list, std::move(erased)) : plain.async_write_some(list, std::move(erased));
  }
  // NOLINTEND(readability-identifier-naming, misc-no-recursion)

  boost::beast::tcp_stream plain;
  std::optional<TlsStream> tls;

 private:
  using Handler = asio::any_completion_handler<void(error_code, std::size_t)>;
};

/// One client's requests, one after another. A failure of the socket, or a timeout, is thrown and ends it.
class Connection {
 public:
  Connection(Service& service, tcp::socket socket, asio::ssl::context* tls, bool isOnLoopback)
      : service_(service),
        transport_(std::move(socket), tls),
        isOnLoopback_(isOnLoopback),
        wakeUp_(transport_.get_executor()) {}

  awaitable<void> serve() {
    transport_.plain.socket().set_option(tcp::no_delay(true));
    allowIdleTime();
    if (transport_.tls) co_await transport_.tls->async_handshake(TlsStream::server, asio::use_awaitable);
    while (co_await serveOne()) {
    }
    co_await linger();
  }

  /// A request whose header has been read is still answered.
  void drain() {
    isDraining_ = true;
    error_code ignored;
    if (isIdle_ && transport_.plain.socket().available(ignored) == 0) transport_.plain.close();
  }

  /// A client that takes its answer promptly still learns why.
  void cancel() {
    cancellation_.cancel();
    if (!isAwaitingAnswer_) transport_.plain.close();
    isCancelled_ = true;
  }

 private:
  using Parser = http::request_parser<http::string_body>;

  void allowIdleTime() { transport_.plain.expires_after(isCancelled_ ? 1s : service_.settings().idleTime); }

  /// Returns whether another may follow.
  awaitable<bool> serveOne() {
    constexpr uint32_t kMostHeaderBytes = 32 << 10;
    Parser parser;
    parser.header_limit(kMostHeaderBytes);
    parser.body_limit(service_.settings().maxBodyBytes);
    MemoryBudget::Share memory(service_.budget());
    HttpReply reply;
    try {
      const HttpRequest request = co_await read(parser, memory);
      reply = co_await answer(request);
    } catch (const Error&) {
      reply = HttpReply::of(Refusal::of(std::current_exception()));
    }
    memory.set(reply.body.size());
    const bool staysOpen = parser.is_done() && parser.keep_alive() && !isDraining_;
    co_await write(std::move(reply), parser.get().method() == http::verb::head, staysOpen);
    co_return staysOpen && !isDraining_;
  }

  awaitable<HttpRequest> read(Parser& parser, MemoryBudget::Share& memory) {
    error_code error;
    allowIdleTime();
    isIdle_ = true;
    co_await http::async_read_header(transport_, buffer_, parser, asio::redirect_error(asio::use_awaitable, error));
    isIdle_ = false;
    checkRead(error);
    const auto& header = parser.get();
    HttpRequest request{header.method_string(),
                        header.target(),
                        header["Authorization"],
                        header["Origin"],
                        header["Content-Encoding"],
                        header["Inference-Header-Content-Length"],
                        isOnLoopback_};
    checkHeader(service_, request);
    if (!parser.is_done() && boost::beast::iequals(header["Expect"], "100-continue"))
      co_await asio::async_write(transport_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")),
                                 asio::use_awaitable);
    // Beast reads as much at a time as the buffer has room for.
    if (!parser.is_done()) buffer_.reserve(std::min<std::size_t>(64 << 10, parser.content_length().value_or(SIZE_MAX)));
    while (!parser.is_done()) {
      allowIdleTime();
      co_await http::async_read_some(transport_, buffer_, parser, asio::redirect_error(asio::use_awaitable, error));
      checkRead(error);
      memory.claim(parser.get().body().size());  // As it arrives: a length that is only announced takes nothing.
    }
    request.body = std::make_shared<const std::string>(std::move(parser.get().body()));
    request.cancellation = cancellation_;
    request.memory = &memory;
    co_return request;
  }

  void checkRead(const error_code& error) const {
    if (!error) return;
    if (error == http::error::body_limit)
      refuse(Status::kTooLarge, "the body is past the limit of {} bytes (--max_body_mb)",
             service_.settings().maxBodyBytes);
    const bool isMalformed =
        error.category() == make_error_code(http::error::bad_method).category() && error != http::error::end_of_stream;
    if (isMalformed) fail("the request is not HTTP/1.1: {}", error.message());
    throw boost::system::system_error(error);
  }

  awaitable<HttpReply> answer(const HttpRequest& request) {
    constexpr auto kWatchInterval = 50ms;
    std::optional<HttpReply> result;
    // Nothing ends this coroutine until the result is there, so the references hold.
    route(service_, request, [this, &result, executor = transport_.get_executor()](HttpReply reply) {
      asio::dispatch(executor, [this, &result, reply = std::move(reply)]() mutable {
        result = std::move(reply);
        wakeUp_.cancel();
      });
    });
    isAwaitingAnswer_ = true;
    for (error_code ignored; !result;) {
      wakeUp_.expires_after(kWatchInterval);
      co_await wakeUp_.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
      // Unlike reading, this sees a hang-up behind TLS's farewell, or behind a next request.
      pollfd watch{transport_.plain.socket().native_handle(), POLLRDHUP};
      if (!result && ::poll(&watch, 1, 0) > 0) cancellation_.cancel();
    }
    isAwaitingAnswer_ = false;
    co_return std::move(*result);
  }

  awaitable<void> write(HttpReply reply, bool isHead, bool staysOpen) {
    http::response<http::string_body> response(static_cast<http::status>(reply.status), 11, std::move(reply.body));
    for (const auto& [name, value] : reply.headers) response.set(name, value);
    response.set(http::field::connection, staysOpen ? "keep-alive" : "close");
    response.prepare_payload();
    if (isHead) response.body().clear();
    for (http::response_serializer<http::string_body> serializer(response); !serializer.is_done();) {
      allowIdleTime();
      co_await http::async_write_some(transport_, serializer, asio::use_awaitable);
    }
  }

  /// Closing with unread bytes would reset the connection, and the client might never see its answer.
  awaitable<void> linger() {
    transport_.plain.socket().shutdown(tcp::socket::shutdown_send);
    transport_.plain.expires_after(isDraining_ ? 1s : 10s);
    buffer_.clear();
    while (true) co_await transport_.plain.async_read_some(buffer_.prepare(64 << 10), asio::use_awaitable);
  }

  Service& service_;
  Transport transport_;
  const bool isOnLoopback_;
  boost::beast::flat_buffer buffer_{1 << 20};
  asio::steady_timer wakeUp_;
  runtime::Cancellation cancellation_;
  bool isIdle_ = true;
  bool isAwaitingAnswer_ = false;
  bool isDraining_ = false;
  bool isCancelled_ = false;
};

std::optional<asio::ssl::context> tlsContextFor(const Settings& settings) try {
  if (settings.tlsCertificate.empty()) return std::nullopt;
  asio::ssl::context context(asio::ssl::context::tls_server);
  context.set_options(asio::ssl::context::default_workarounds | asio::ssl::context::no_tlsv1 |
                      asio::ssl::context::no_tlsv1_1);
  context.use_certificate_chain(asio::buffer(settings.tlsCertificate));
  context.use_private_key(asio::buffer(settings.tlsKey), asio::ssl::context::pem);
  if (SSL_CTX_check_private_key(context.native_handle()) != 1) fail("--tls_key is not the key of --tls_cert");
  return context;
} catch (const boost::system::system_error& error) {
  fail("--tls_cert and --tls_key must be a certificate and its key, in PEM: {}", error.code().message());
}

tcp::acceptor listenAsIn(const Settings& settings, asio::io_context& context) try {
  const auto found =
      tcp::resolver(context).resolve(settings.host, std::to_string(settings.httpPort), tcp::resolver::passive);
  return {context, found.begin()->endpoint()};
} catch (const boost::system::system_error& error) {
  fail("choose another --host or --http_port: cannot listen on {} port {}: {}", settings.host, settings.httpPort,
       error.code().message());
}

}  // namespace

class HttpServer::Listener {
 public:
  explicit Listener(Service& service)
      : service_(service),
        tls_(tlsContextFor(service.settings())),
        acceptor_(listenAsIn(service.settings(), context_)),
        endpoint_(acceptor_.local_endpoint()) {
    asio::co_spawn(context_, accept(), asio::detached);
    thread_ = std::jthread([this] { context_.run(); });
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void join() { thread_.join(); }

  void drain(Clock::time_point deadline) {
    asio::post(context_, [this, deadline] {
      if (!acceptor_.is_open()) return;
      acceptor_.close();
      for (Connection* connection : connections_) connection->drain();
      if (connections_.empty()) return;
      cutOff_.expires_at(deadline);
      cutOff_.async_wait([this](error_code) {
        for (Connection* connection : connections_) connection->cancel();
      });
    });
  }

 private:
  awaitable<void> accept() {
    while (acceptor_.is_open()) {
      error_code error;
      tcp::socket socket = co_await acceptor_.async_accept(asio::redirect_error(asio::use_awaitable, error));
      if (!acceptor_.is_open()) break;
      if (!error) {
        asio::co_spawn(context_, serve(std::move(socket)), asio::detached);
        continue;
      }
      asio::steady_timer pause(context_,
                               10ms);  // Out of descriptors, most likely. Clients wait in the backlog meanwhile.
      co_await pause.async_wait(asio::use_awaitable);
    }
  }

  awaitable<void> serve(tcp::socket socket) {
    if (!acceptor_.is_open()) co_return;
    Connection connection(service_, std::move(socket), tls_ ? &*tls_ : nullptr, endpoint_.address().is_loopback());
    connections_.insert(&connection);
    try {
      co_await connection.serve();
    } catch (const std::exception& error) {
      logging::debug("a connection has ended: {}", error.what());
    }
    connections_.erase(&connection);
    if (connections_.empty()) cutOff_.cancel();
  }

  Service& service_;
  asio::io_context context_{1};
  std::optional<asio::ssl::context> tls_;
  tcp::acceptor acceptor_;
  const tcp::endpoint endpoint_;
  asio::steady_timer cutOff_{context_};
  std::set<Connection*> connections_;
  std::jthread thread_;
};

HttpServer::HttpServer(Service& service) : listener_(std::make_unique<Listener>(service)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): posting throws only if there is no memory left at all.
HttpServer::~HttpServer() { drain(Clock::now()); }

std::string HttpServer::host() const {
  const asio::ip::address address = listener_->endpoint().address();
  return address.is_v6() ? '[' + address.to_string() + ']' : address.to_string();
}

int HttpServer::port() const { return listener_->endpoint().port(); }

bool HttpServer::isOnLoopback() const { return listener_->endpoint().address().is_loopback(); }

void HttpServer::awaitDrained() { listener_->join(); }

void HttpServer::drain(Clock::time_point deadline) { listener_->drain(deadline); }

}  // namespace poprt::server
