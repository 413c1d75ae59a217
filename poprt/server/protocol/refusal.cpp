#include "poprt/server/protocol/refusal.hpp"

#include <utf8_validity.h>

#include <new>

#include "poprt/runtime/completion.hpp"

namespace poprt::server {
namespace {

std::string presentable(const std::string& message) {
  constexpr std::size_t kLongest = 2000;
  std::string text = message.substr(0, kLongest);
  for (std::size_t at = 0; (at += utf8_range::SpanStructurallyValid(std::string_view(text).substr(at))) < text.size();)
    text[at] = '?';
  return text;
}

}  // namespace

Refusal::Refusal(Status status, const std::string& message) : Error(presentable(message)), status_(status) {}

Refusal Refusal::of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const runtime::QueueFullError& error) {
    return {Status::kOverloaded, error.what()};
  } catch (const DeadlineError& error) {
    return {Status::kDeadline, error.what()};
  } catch (const CancelledError& error) {
    return {Status::kCancelled, error.what()};
  } catch (const DeviceError& error) {
    return {Status::kInternal, error.what()};
  } catch (const Error& error) {
    return {Status::kInvalid, error.what()};
  } catch (const popef::Error& error) {
    return {Status::kInvalid, error.what()};
  } catch (const std::bad_alloc&) {
    return {Status::kOverloaded, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {Status::kInternal, error.what()};
  }
}

}  // namespace poprt::server
