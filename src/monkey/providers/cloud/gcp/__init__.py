"""Google Cloud, over its REST APIs."""

from monkey.common.errors import UsageError

try:
    import google.auth.transport.requests  # noqa: F401
except ImportError:
    raise UsageError(
        "Google Cloud needs the `gcp` extra. Where Monkey is installed: pip install 'google-auth[requests]'"
    ) from None
