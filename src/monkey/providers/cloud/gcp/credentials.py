"""Who Monkey is to Google: a key file, or whatever Google's own libraries would find."""

import configparser
import json
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google.auth
from google.auth import compute_engine
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account

from monkey.common.errors import UsageError

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
_GET_A_KEY = "download one from IAM & Admin > Service Accounts > Keys > Add key > JSON"
_VENDOR = Path("/sys/class/dmi/id/product_name")


@dataclass(frozen=True)
class Identity:
    credentials: Any  # google-auth's, which has no types
    source: str  # where they were found, for messages
    project: str | None = None

    @property
    def can_sign(self) -> bool:
        return isinstance(self.credentials, service_account.Credentials)


class NoCredentials(UsageError):
    pass


def find(path: str | None, environ: Mapping[str, str], token_url: str | None = None) -> Identity:
    """`token_url` is for a gcloud login, whose file names none."""
    login = _gcloud_folder(environ) / "application_default_credentials.json"
    if path := path or environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return _read(Path(path).expanduser(), token_url)
    if login.exists():
        return _read(login, token_url)
    if _on_compute_engine():
        return Identity(compute_engine.Credentials(), "this machine's service account")  # type: ignore[no-untyped-call]
    raise NoCredentials(
        "found no Google credentials; give a service account's key with `--credentials KEY.json`, "
        "or run `gcloud auth application-default login`"
    )


def default_project(identity: Identity, environ: Mapping[str, str]) -> str | None:
    named = next(filter(None, map(environ.get, _PROJECT_VARIABLES)), None)
    return (
        named or identity.project or gcloud_setting("core", "project", environ) or identity.credentials.quota_project_id
    )


def gcloud_setting(section: str, name: str, environ: Mapping[str, str]) -> str | None:
    """What `gcloud config get SECTION/NAME` would say."""
    if value := environ.get(f"CLOUDSDK_{section}_{name}".upper()):
        return value
    folder, settings = _gcloud_folder(environ), configparser.ConfigParser(interpolation=None)
    try:
        active = environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME") or (folder / "active_config").read_text().strip()
        settings.read(folder / "configurations" / f"config_{active}")
    except (OSError, configparser.Error):
        return None
    return settings.get(section, name, fallback=None) or None


def _gcloud_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config/gcloud")


def _on_compute_engine() -> bool:
    """Judged without the network, where asking would cost everyone else a timeout."""
    if os.environ.get("NO_GCE_CHECK", "").lower() == "true":
        return False
    return os.access(_VENDOR, os.R_OK) and _VENDOR.read_text().startswith("Google")


def _read(path: Path, token_url: str | None) -> Identity:
    try:
        info = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"can't read the Google credentials {path}: {error.strerror}; check the path") from None
    except ValueError as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise UsageError(f"{path} is not JSON{where}, so it is no service account's key; {_GET_A_KEY}") from None
    if not isinstance(info, dict) or "type" not in info:
        is_client = isinstance(info, dict) and ("installed" in info or "web" in info)
        what = "is an OAuth client's secret" if is_client else "has no `type`"
        raise UsageError(f"{path} {what}, so it is no service account's key; {_GET_A_KEY}")
    try:
        if info["type"] == "service_account":
            return _service_account(path, info)
        with warnings.catch_warnings(action="ignore"):  # of the risk in loading a stranger's file
            credentials, _ = google.auth.load_credentials_from_dict(info, _SCOPES)  # type: ignore[no-untyped-call]
    except (GoogleAuthError, ValueError, TypeError):  # their messages can quote the secret
        raise UsageError(f"the Google credentials in {path} are damaged or of an unknown type; {_GET_A_KEY}") from None
    if token_url and info["type"] == "authorized_user":
        credentials = credentials.with_token_uri(token_url)
    return Identity(credentials, str(path))


def _service_account(path: Path, info: dict[str, Any]) -> Identity:
    if lacking := [name for name in ("client_email", "private_key", "token_uri") if not info.get(name)]:
        raise UsageError(f"the key in {path} has no `{lacking[0]}`; {_GET_A_KEY}")
    scopes = [*_SCOPES, "https://www.googleapis.com/auth/userinfo.email"]  # or GKE knows the account only by a number
    credentials = service_account.Credentials.from_service_account_info(info, scopes=scopes)  # type: ignore[no-untyped-call]
    return Identity(credentials, str(path), info.get("project_id") or None)
