"""Calls to AWS, with the user's credentials and endpoints."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from botocore import UNSIGNED, configprovider, credentials, exceptions, parsers
from botocore.config import Config
from botocore.session import Session

from monkey.common.errors import UsageError
from monkey.providers.cloud.aws import key_file
from monkey.providers.cloud.aws.errors import LOGIN, translate
from monkey.providers.cloud.backend import Denied

Json = dict[str, Any]

WEEK = 7 * 24 * 3600  # the longest that S3 honours a signature
_UNKNOWN_LIFE = 3600  # of a session token that came without its expiry


class Api:
    """`environ` takes the place of this process's variables, which are those of whichever shell started the core."""

    def __init__(self, options: Mapping[str, Any], environ: Mapping[str, str], *, anonymous: bool = False) -> None:
        self._anonymous = anonymous
        self._options = options
        self._environ = dict(environ)
        self._clients: dict[tuple[str, str, bool], Any] = {}
        self._lock = threading.RLock()
        self._session = Session(profile=options.get("profile"))
        if "credentials" in options:
            if "profile" in options:
                raise UsageError("An aws provider takes `credentials` or `profile`, not both. Remove one.")
            key = key_file.read(options["credentials"])
            self._session.set_credentials(key.id, key.secret)
            self._environ = {name: value for name, value in environ.items() if not name.endswith("_PROFILE")}
        self._adopt_environ()
        try:
            self._profile = self._session.get_scoped_config()
            usual = environ.get("AWS_REGION") or self._session.get_config_variable("region")
        except exceptions.BotoCoreError as error:
            raise UsageError(f"{error}. See `aws configure list-profiles`.") from None
        self.region: str = options.get("region") or options.get("zone", "")[:-1] or usual or "us-east-1"

    def call(self, service: str, method: str, *, region: str = "", once: bool = False, **params: Any) -> Json:
        """With `once`, the SDK does not try again: a second try could make a second thing, or hide the answer."""
        with translating(method):
            reply: Json = getattr(self.client(service, region, once), method)(**params)
            if "Body" in reply:
                with contextlib.closing(reply["Body"]) as body:  # its own `with` gives a stream that checks nothing
                    reply["Body"] = body.read()
            return reply

    def every(self, service: str, method: str, key: str, *, region: str = "", **params: Any) -> Iterator[Any]:
        """What is under `key` on every page."""
        with translating(method):
            for page in self.client(service, region).get_paginator(method).paginate(**params):
                yield from page.get(key, ())

    def client(self, service: str, region: str = "", once: bool = False) -> Any:
        key = service, region or self.region, once
        with self._lock:
            if key not in self._clients:
                endpoint = self.endpoint(service)
                config = Config(
                    retries={"mode": "standard", "total_max_attempts": 1 if once else 3},
                    connect_timeout=10,
                    max_pool_connections=16,
                    ignore_configured_endpoint_urls=True,
                    signature_version=UNSIGNED if self._anonymous else "s3v4" if service == "s3" else None,
                    s3={
                        "addressing_style": "path" if endpoint else "virtual",
                        "us_east_1_regional_endpoint": "regional",
                    },
                )
                try:
                    self._clients[key] = self._session.create_client(
                        service, key[1], endpoint_url=endpoint, config=config
                    )
                except ValueError as error:
                    raise UsageError(f"{error}. Check the provider's `region` and endpoints.") from None
            return self._clients[key]

    def endpoint(self, service: str) -> str | None:
        """None for Amazon's own."""
        if given := self._options.get("storage_endpoint" if service == "s3" else "endpoint"):
            return str(given)
        if self._session.get_config_variable("ignore_configured_endpoint_urls"):
            return None
        found: str | None = configprovider.ConfiguredEndpointProvider(
            self._session.full_config, self._profile, service, self._environ
        ).provide()
        return found

    @property
    def has_credentials(self) -> bool:
        with translating("log_in"):
            return self._find_credentials() is not None

    def signature_life(self) -> int:
        """The seconds for which what is signed now will be honoured."""
        with translating("log_in"):
            if not (found := self._find_credentials()):
                raise exceptions.NoCredentialsError
            if not found.get_frozen_credentials().token:
                return WEEK
        expiry = getattr(found, "_expiry_time", None)
        return min(WEEK, int(expiry.timestamp() - time.time())) if expiry else _UNKNOWN_LIFE

    def regions(self) -> list[str]:
        """Those that this version of the SDK knows."""
        partitions = self._session.get_available_partitions()
        return [region for each in partitions for region in self._session.get_available_regions("ec2", each)]

    def _find_credentials(self) -> Any:
        with self._lock:
            return self._session.get_credentials()

    def _adopt_environ(self) -> None:
        chains, store = configprovider.ConfigChainFactory(self._session, self._environ), "config_store"
        for name, (setting, variables, default, convert) in configprovider.BOTOCORE_DEFAUT_SESSION_VARIABLES.items():
            chain = chains.create_config_chain(name, variables, setting, default, convert)
            self._session.get_component(store).set_config_provider(name, chain)
        self._session.lazy_register_component("credential_provider", self._credential_chain)

    def _credential_chain(self) -> Any:
        chain = credentials.create_credential_resolver(self._session, region_name=self.region)
        ours = {
            "env": credentials.EnvProvider(self._environ),
            "container-role": credentials.ContainerProvider(self._environ),
        }
        chain.providers = [ours.get(each.METHOD, each) for each in chain.providers]
        if self._environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            chain.remove("iam-role")
        return chain


@contextlib.contextmanager
def translating(method: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError, parsers.ResponseParserError) as error:
        raise translate(error, method.title().replace("_", "")) from error
    except RuntimeError as error:  # the SDK has no class for this
        if "credentials are still expired" not in str(error):
            raise
        raise Denied(f"the AWS credentials have expired; {LOGIN}") from None
