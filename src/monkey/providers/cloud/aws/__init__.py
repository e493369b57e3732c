"""Amazon EC2 and S3. `CLOUD` is its entry point, and `backend.AwsBackend` makes the calls."""

from monkey.spec.providers.clouds import Cloud
from monkey.spec.providers.provider_keys import ACCOUNT_KEYS
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.readers import text

CLOUD = Cloud(
    "Machines that Monkey makes on Amazon EC2.",
    "monkey.providers.cloud.aws.backend:AwsBackend",
    keys={"profile": Key(text, "A profile of `~/.aws/config`."), **ACCOUNT_KEYS},
    fixed_keys=("region", "bucket"),
    key_file="an IAM user's .csv",
    variables=("AWS_",),
    sdk="botocore",
    sdk_advice="AWS needs an extra: pip install 'monkey-runner[aws]'",
    scheme="s3",
    reader="monkey.providers.cloud.aws.sources:S3Reader",
    secrets=("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    optional_secrets=("AWS_SESSION_TOKEN",),
)
