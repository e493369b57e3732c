"""What each of the SDK's errors means for Monkey."""

from collections.abc import Callable
from typing import Any, TypeVar

from botocore import exceptions

from monkey.providers.cloud.backend import CloudError, Denied, NoCapacity, OverQuota, Rejected, Unsure
from monkey.providers.transport.timeouts import retrying

T = TypeVar("T")

_REPAIR = "add the provider again, which repairs it"
_KEY = "check `credentials` or `profile`, and that the key is active"
LOGIN = "log in to AWS again, and add the provider again from that shell"
_RIGHTS = "docs/guides/machines/aws.md has the policy that the user needs"
_SPOT_ROLE = "have an administrator run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`"
_QUOTA = "ask for more in the Service Quotas console"
_VPCS = "delete a VPC that is not in use, or name one to share with `network`"

# Each row: the meaning, the next step, and the codes.
_TABLE: list[tuple[type[CloudError], str, str]] = [
    (NoCapacity, "", "InsufficientInstanceCapacity InsufficientCapacity InsufficientHostCapacity Unsupported"),
    (NoCapacity, "", "InsufficientVolumeCapacity InsufficientFreeAddressesInSubnet SpotMaxPriceTooLow"),
    (NoCapacity, "", "UnfulfillableCapacity VolumeTypeNotAvailableInZone"),
    (OverQuota, _QUOTA, "VcpuLimitExceeded InstanceLimitExceeded"),
    (OverQuota, _QUOTA, "MaxSpotInstanceCountExceeded VolumeLimitExceeded"),
    (OverQuota, _SPOT_ROLE, "AuthFailure.ServiceLinkedRoleCreationNotPermitted"),  # on demand would still work
    (Unsure, "", "RequestLimitExceeded Throttling ThrottlingException SlowDown RequestTimeout OperationAborted"),
    (Unsure, "", "IdempotentParameterMismatch"),
    (Denied, _RIGHTS, "UnauthorizedOperation AccessDenied AccessDeniedException 403"),
    (Denied, _KEY, "AuthFailure InvalidClientTokenId InvalidAccessKeyId SignatureDoesNotMatch InvalidToken"),
    (Denied, _KEY, "UnrecognizedClientException"),
    (Denied, LOGIN, "ExpiredToken ExpiredTokenException"),
    (
        Denied,
        "check this computer's clock, and your login",
        "RequestExpired RequestTimeTooSkewed",
    ),
    (Denied, "", "OptInRequired PendingVerification Blocked AllAccessDisabled"),
    (Denied, _VPCS, "VpcLimitExceeded InternetGatewayLimitExceeded"),
    (Denied, _REPAIR, "NoSuchBucket InvalidSubnetID.NotFound InvalidGroup.NotFound InvalidKeyPair.NotFound"),
    (Denied, _REPAIR, "InvalidSecurityGroupID.NotFound"),
]
_MEANINGS = {code: (kind, advice) for kind, advice, codes in _TABLE for code in codes.split()}


def translate(error: Exception, action: str) -> CloudError:
    """The result's `__cause__` must be `error`, for `code_of`."""
    if isinstance(error, exceptions.ClientError):
        code, message = (error.response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        otherwise = Unsure if status >= 500 or status in (408, 429) else Denied if status in (401, 403) else Rejected
        kind, advice = _MEANINGS.get(code, (otherwise, ""))
        message = message.partition(" Encoded authorization failure message")[0].rstrip(". ")[:400]
        return kind(f"AWS answered {action} with {code}: {message}" + (advice and f"; {advice}"))
    if isinstance(error, exceptions.NoCredentialsError):
        return Denied("there are no AWS credentials; give `credentials` a key's .csv file, or run `aws configure`")
    if isinstance(error, exceptions.SSOError | exceptions.TokenRetrievalError | exceptions.CredentialRetrievalError):
        return Denied(f"the AWS login failed ({error}); {LOGIN}")
    if isinstance(error, exceptions.ParamValidationError):
        return Rejected(f"{action} cannot be sent to AWS: {' '.join(str(error).split())}")
    if isinstance(error, exceptions.PartialCredentialsError | exceptions.ProfileNotFound | exceptions.ConfigParseError):
        return Denied(f"{error}; mend that, and add the provider again")
    return Unsure(f"AWS did not answer {action}: {error}")


def reply_of(error: CloudError) -> dict[str, Any]:
    return error.__cause__.response if isinstance(error.__cause__, exceptions.ClientError) else {}


def code_of(error: CloudError) -> str:
    return str(reply_of(error).get("Error", {}).get("Code", ""))


def retry_while(work: Callable[[], T], passing: Callable[[CloudError], bool], timeout: float = 60) -> T:
    """EC2 takes a while to agree with itself on what has just been made or removed."""
    return retrying(work, CloudError, passing, timeout)
