"""The certificate of a core that serves a team: its admin's, or else one that it signs itself."""

import hashlib
import os
import re
import ssl
import subprocess

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home


def own(home: Home) -> tuple[str, str]:
    """The paths of the certificate and its key, which are made on first use."""
    cert, key = home.join("tls", "cert.pem"), home.join("tls", "key.pem")
    if not os.path.exists(cert):
        os.makedirs(home.join("tls"), 0o700, exist_ok=True)
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-pkeyopt", "ec_param_enc:named_curve"]
        command = ["openssl", "req", "-x509", "-nodes", "-days", "36500", "-subj", "/CN=monkey", *kind]
        try:
            subprocess.run([*command, "-keyout", key, "-out", f"{cert}.new"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise MonkeyError(
                f"`openssl` could not make a certificate ({error}). Install it, or give --cert and --key."
            ) from None
        os.chmod(key, 0o600)
        os.rename(f"{cert}.new", cert)
    return cert, key


def load(context: ssl.SSLContext, cert: str, key: str) -> str:
    """Returns its fingerprint."""
    try:
        context.load_cert_chain(cert, key, password="")
        with open(cert, errors="replace") as file:
            first = re.findall("-+BEGIN CERTIFICATE-+.*?-+END CERTIFICATE-+", file.read(), re.DOTALL)[0]
    except (OSError, IndexError) as error:
        raise UsageError(
            f"Cannot use the certificate {cert} with the key {key} ({error}). --cert takes a chain that begins with "
            "this machine's certificate, and --key the key of that one, both as PEM with no passphrase. "
            "--no-listen forgets those that were given before."
        ) from None
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(first)).hexdigest()
