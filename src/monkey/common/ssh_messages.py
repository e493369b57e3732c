"""What ssh's messages mean, for the core and the client alike."""

import re

_REFUSED = re.compile(
    r"Permission denied \(|Permission denied, please|Host key verification failed|Too many authentication failures"
)


def is_refusal(said: str) -> bool:
    """Whether the login itself was turned down, so that trying it again would not help."""
    return bool(_REFUSED.search(said))
