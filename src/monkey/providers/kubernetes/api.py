"""Requests to a cluster's API server. The official client reads the kubeconfig and keeps its credentials fresh."""

import json
import os
import ssl
import tempfile
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import aiohttp

from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.providers.contract import Trouble, Unreachable
from monkey.providers.kubernetes.extras import open_gke
from monkey.providers.kubernetes.manifests import Object
from monkey.providers.kubernetes.plugin import Credentials, Plugin
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread

ROLE_ADVICE = "have an administrator give you Monkey's Role (see docs/guides/machines/kubernetes.md)"
_GROUPS = {"jobs": "apis/batch/v1", "selfsubjectaccessreviews": "apis/authorization.k8s.io/v1"}
_CLUSTER_WIDE = ("nodes", "persistentvolumes", "selfsubjectaccessreviews")


class Refusal(Trouble):
    def __init__(self, status: int, message: str) -> None:
        lacks_right = status == 403 and " cannot " in message
        super().__init__(f"Kubernetes refused: {message[:600]}" + f"; {ROLE_ADVICE}" * lacks_right)
        self.status = status


@dataclass
class Login:
    server: str
    namespace: str
    context: str
    tls: ssl.SSLContext
    configuration: Any
    plugin: Plugin | None = None
    _certificate: str | None = field(default=None, repr=False)  # the plugin's, which `tls` has

    def arguments(self) -> dict[str, Any]:
        """For aiohttp. May block, while a credential plugin runs."""
        headers = {each["key"]: each["value"] for each in self.configuration.auth_settings().values()}
        given = self.plugin.credentials() if self.plugin else Credentials()
        if given.token:
            headers["authorization"] = f"Bearer {given.token}"
        if given.certificate and given.certificate != self._certificate:
            self.tls, self._certificate = _tls(self.configuration, given.certificate), given.certificate
        return {
            "headers": headers,
            "ssl": self.tls,
            "proxy": self.configuration.proxy,
            "server_hostname": self.configuration.tls_server_name,
        }


def _log_in(path: str, context: str | None, namespace: str | None) -> Login:
    from kubernetes import client
    from kubernetes.config import ConfigException, kube_config

    configuration = client.Configuration()
    try:
        if (merged := kube_config.KubeConfigMerger(path).config) is None:
            raise ConfigException("there is no such file")
        loader = kube_config.KubeConfigLoader(merged, context, config_base_path=None)
        chosen = loader.current_context
        plugin = _take_plugin(merged, chosen["context"])
        loader.load_and_set(configuration)
        tls = _tls(configuration)
    except Exception as error:
        # A parser's message would quote the file, credentials and all.
        said = str(error) if isinstance(error, ConfigException | OSError) else "it is not a kubeconfig"
        raise Trouble(f"{path} cannot be used ({said}); check `kubeconfig` and `context` in providers.yml") from None
    namespace = namespace or chosen["context"].get("namespace") or "default"
    return Login(configuration.host.rstrip("/"), namespace, chosen["name"], tls, configuration, plugin)


def _take_plugin(merged: Any, context: Object) -> Plugin | None:
    """Out of the kubeconfig, so that the library does not run it."""
    named = next((each for each in merged.value["users"] if each["name"] == context.get("user")), None)
    if not (named and (user := named.safe_get("user"))):
        return None
    if not (settings := user.pop("exec", None)) or any(map(user.get, ("token", "tokenFile", "auth-provider"))):
        return None
    cluster = dict(merged["clusters"].get_with_name(context["cluster"])["cluster"].value)
    for each in cluster.pop("extensions", None) or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            cluster["config"] = each["extension"]
    return Plugin({**settings, "command": settings["command"]}, os.path.dirname(os.path.abspath(named.path)), cluster)


def _tls(configuration: Any, certificate: str | None = None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubectl accepts the older certificates that many clusters have
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile("w") as file:  # `ssl` reads only files.
            print(certificate, file=file, flush=True)
            try:
                tls.load_cert_chain(file.name)
            except ssl.SSLError:
                raise Trouble("the kubeconfig's credential plugin gave a certificate that cannot be read") from None
    elif configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    return tls


def _log_in_to_gke(home: Home, settings: dict[str, Any]) -> Login:
    """With no kubeconfig and no gcloud: Google says where the cluster is, and its token is the login."""
    from kubernetes import client

    try:
        gke = open_gke(home, settings)
        gke.settle()
    except UsageError as error:
        raise Trouble(str(error)) from None
    server, authority = gke.address()
    tls = ssl.create_default_context(cadata=authority)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    token = SimpleNamespace(
        auth_settings=lambda: {"": {"key": "Authorization", "value": f"Bearer {gke.token()}"}},
        proxy=client.Configuration().proxy,
        tls_server_name=None,
    )
    return Login(server, settings.get("namespace", "default"), settings["gke"], tls, token)


class Cluster:
    """One cluster's API server. A request raises Refusal for an error status, and Unreachable for no answer."""

    def __init__(self, home: Home, settings: dict[str, Any]) -> None:
        usual = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        self._path = home.locate(settings["kubeconfig"]) if "kubeconfig" in settings else usual
        self._home, self._settings = home, settings
        self.login: Login | None = None
        self._is_stale = False
        self._plugin: Plugin | None = None
        self._loading: Shared[Login] = Shared()
        self._session: aiohttp.ClientSession | None = None

    async def log_in(self) -> Login:
        """Reads the kubeconfig, if need be. The first context stays, whatever `kubectl config` does later."""
        if not self.login or self._is_stale:
            self.login = await self._loading.run(None, lambda: in_thread(self._load))
            self._is_stale = False
        return self.login

    def _load(self) -> Login:
        if "gke" in self._settings:
            return _log_in_to_gke(self._home, self._settings)
        context = self.login.context if self.login else self._settings.get("context")
        login = _log_in(self._path, context, self._settings.get("namespace"))
        if login.plugin and self._plugin and login.plugin.source == self._plugin.source:
            login.plugin = self._plugin  # It remembers a failure.
        self._plugin = login.plugin
        if login.plugin:
            login.plugin.forget()
            login.plugin.credentials()
        return login

    async def url(self, path: str) -> str:
        login, kind = await self.log_in(), path.partition("/")[0]
        scope = "" if kind in _CLUSTER_WIDE else f"namespaces/{login.namespace}/"
        return f"{login.server}/{_GROUPS.get(kind, 'api/v1')}/{scope}{path}"

    async def request(self, method: str, path: str, body: Object | None = None, /, **query: str) -> Object:
        url, login = await self.url(path), await self.log_in()
        try:
            arguments = await in_thread(login.arguments)
        except Trouble:
            self._is_stale |= bool(login.plugin)  # The user may mend the kubeconfig.
            raise
        arguments["headers"]["Content-Type"] = f"application/{'merge-patch+' * (method == 'PATCH')}json"
        if not self._session:
            timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
            self._session = aiohttp.ClientSession(timeout=timeout, connector=aiohttp.TCPConnector(limit=8))
        try:
            data = body and json.dumps(body)
            async with self._session.request(method, url, params=query, data=data, **arguments) as response:
                status, text = response.status, await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            self._is_stale |= isinstance(error, aiohttp.ClientSSLError) or "gke" in self._settings  # it may have moved
            raise Unreachable(f"Kubernetes is unreachable at {login.server} ({error or 'no answer'})") from None
        try:
            answer: Object = json.loads(text)
        except ValueError:
            raise Unreachable(f"{login.server} gave an answer that is not Kubernetes' (HTTP {status})") from None
        if status == 401 or "system:anonymous" in answer.get("message", ""):
            self._is_stale = True
            if "gke" in self._settings:
                raise Trouble(
                    f"{self._settings['gke']} does not accept Google's token; see docs/guides/machines/gke.md"
                )
            raise Trouble(f"Kubernetes does not accept the credentials in {self._path}; renew them, as for kubectl")
        if status >= 400:
            raise Refusal(status, answer.get("message", f"HTTP {status}"))
        return answer

    async def list(self, kind: str, **selectors: str) -> list[Object]:
        items: list[Object] = (await self.request("GET", kind, **selectors))["items"]
        return items

    async def create(self, kind: str, manifest: Object) -> Object:
        """If it is there already, gives that one: names make a repeat harmless."""
        try:
            return await self.request("POST", kind, manifest, fieldValidation="Strict")
        except Refusal as refusal:
            if refusal.status != 409:
                raise
        return manifest if kind == "secrets" else await self.request("GET", f"{kind}/{manifest['metadata']['name']}")

    async def delete(self, kind: str, name: str) -> None:
        try:
            # Without a policy, a Job's pods would run on.
            await self.request("DELETE", f"{kind}/{name}", propagationPolicy="Background")
        except Refusal as refusal:
            if refusal.status != 404:
                raise

    async def close(self) -> None:
        if self._plugin:
            self._plugin.stop()
        if self._session:
            await self._session.close()
