"""The HTTP interface. `app` puts it together from `routes` and `middleware`.

The constants below are the keys under which middleware and routes share values in a request's ASGI scope.
"""

# The request's headers as a dict of bytes.
HEADERS = "runout.headers"
# The name of the caller's key.
KEY_NAME = "runout.key_name"
# The request's `Record`, on a recorded route.
RECORD = "runout.record"
