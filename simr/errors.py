"""The one exception that the library raises on purpose."""


class SimrError(ValueError):
    """A request that cannot be met. The message is one line: the cause, then the way forward."""


def require(condition: object, message: str) -> None:
    """Raise `SimrError` with `message` unless `condition` holds."""
    if not condition:
        raise SimrError(message)
