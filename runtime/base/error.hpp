#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace poprt {

/// The base of all that PopRT throws, apart from the archive layer's popef::Error.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model compiles only once these inputs are among CompilerOptions::boundInputs.
class UnboundInputError : public Error {
 public:
  UnboundInputError(const std::string& message, std::vector<std::string> inputs)
      : Error(message), inputs_(std::move(inputs)) {}

  const std::vector<std::string>& getInputs() const { return inputs_; }

 private:
  std::vector<std::string> inputs_;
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
