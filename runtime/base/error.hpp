#pragma once

#include <stdexcept>
#include <string>

namespace poprt {

/// The base of all that PopRT throws, apart from the archive layer's popef::Error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request was cancelled, or its runner was destroyed while one of its loops would not end.
class CancelledError : public Error {
 public:
  using Error::Error;
};

/// The request's deadline passed before it was done.
class DeadlineError : public Error {
 public:
  using Error::Error;
};

/// The device itself has failed, and not just one request. It runs nothing more until it is reset.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The running program brought the device down. Resetting that IPU cures it.
class ApplicationRuntimeError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// How much of the system must be reset.
enum class RecoveryAction { IPU_RESET, PARTITION_RESET, FULL_RESET };

/// A hardware fault that a reset cures.
class RecoverableRuntimeError : public DeviceError {
 public:
  RecoverableRuntimeError(RecoveryAction action, const std::string& message) : DeviceError(message), action_(action) {}

  RecoveryAction getRecoveryAction() const { return action_; }

 private:
  RecoveryAction action_;
};

/// A hardware fault that no reset cures. Use another device.
class UnrecoverableRuntimeError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace poprt
