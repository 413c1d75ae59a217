"""What the package raises, apart from Python's own errors."""


class Error(RuntimeError):
    """The base of them all."""


class NoSuchFile(Error):
    """The model's file does not exist."""


class InvalidProtobuf(Error):
    """The file or the bytes cannot be read as a model."""


class InvalidArgument(Error):
    """A request has a name, a type, a shape or a value that the model does not take."""


class Fail(Error):
    """A session cannot compile its model, or a request did not get to its end."""


class CancelledError(Fail):
    """RunOptions.terminate has stopped the request."""


class DeadlineError(Fail):
    """RunOptions.timeout has passed."""


class DeviceError(Fail):
    """The device has failed, and not just one request."""


class NotSupportedError(Error, NotImplementedError):
    """A name of ONNX Runtime's or of Graphcore's PopRT that we lack. The message says what to use."""


class UnboundInputError(Error):
    """The model compiles only once `inputs` are among CompilerOptions.bound_inputs."""

    def __init__(self, message: str, inputs: list[str] | None = None) -> None:
        super().__init__(message)
        self.inputs = inputs or []
