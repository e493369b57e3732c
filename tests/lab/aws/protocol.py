"""EC2's wire format, so that the layer can deal in the dictionaries that boto3 does."""

from xml.sax.saxutils import escape

from botocore import parsers, serialize, xform_name
from botocore.session import Session
from botocore.utils import percent_encode_sequence


class Refusal(Exception):
    def __init__(self, code: str, message: str = "The lab says no", status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status = code, message, status

    @property
    def xml(self) -> str:
        error = f"<Error><Code>{self.code}</Code><Message>{escape(self.message)}</Message></Error>"
        return f"<Response><Errors>{error}</Errors><RequestID>0</RequestID></Response>"


class Hangup(Exception):
    """Close the connection without a word."""


class Moto:
    """One account of moto's EC2, called in this process."""

    def __init__(self, account: str) -> None:
        from moto.core.exceptions import ServiceException  # it takes seconds, which collecting tests should not
        from moto.core.request import Request
        from moto.core.responses import ActionResult
        from moto.ec2.responses import EC2Response

        self._request, self._result, self._response = Request, ActionResult, EC2Response
        self._model = Session().get_service_model("ec2")
        self._account, self._error = account, ServiceException

    def read(self, body: bytes, region: str = "us-east-1"):
        """A request: its `params`, and the means to answer it."""
        headers = {"Content-Type": "application/x-www-form-urlencoded", "x-moto-account-id": self._account}
        request = self._response()
        request.setup_class(
            self._request.from_primitives("POST", f"https://ec2.{region}.amazonaws.com/", headers, body)
        )
        return request

    def write(self, request, reply: dict) -> str:
        return request.serialized(self._result(reply))[2]

    def call(self, region: str, action: str, **params) -> dict:
        operation = self._model.operation_model(action)
        form = serialize.create_serializer("ec2", False).serialize_to_request(params, operation)["body"]
        request = self.read(percent_encode_sequence(form).encode(), region)
        try:  # moto's own dispatch spends most of a call on listing its methods
            result = getattr(request, xform_name(action))()
        except self._error as error:
            raise Refusal(error.code, error.message) from None
        status, headers, body = request.serialized(result)
        answer = {"status_code": status, "headers": headers, "body": body if isinstance(body, bytes) else body.encode()}
        reply = parsers.create_parser("ec2").parse(answer, operation.output_shape)
        del reply["ResponseMetadata"]
        return reply
