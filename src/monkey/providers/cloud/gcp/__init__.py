"""Google Cloud, over its REST APIs. `CLOUD` is its entry point, and `backend.GcpBackend` makes the calls."""

from monkey.spec.providers.clouds import Cloud
from monkey.spec.providers.provider_keys import ACCOUNT_KEYS
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.readers import text

CLOUD = Cloud(
    "Machines that Monkey makes on Google Compute Engine.",
    "monkey.providers.cloud.gcp.backend:GcpBackend",
    keys={"project": Key(text, "The Google Cloud project."), **ACCOUNT_KEYS},
    fixed_keys=("project", "region", "bucket"),
    key_file="a service account's .json",
    variables=("GOOGLE_", "CLOUDSDK_", "GCLOUD_", "STORAGE_EMULATOR_HOST"),
    sdk="google.auth.transport.requests",
    sdk_advice="Google Cloud needs the `gcp` extra. Where Monkey is installed: pip install 'google-auth[requests]'",
    scheme="gs",
    reader="monkey.providers.cloud.gcp.sources:GcsReader",
)
