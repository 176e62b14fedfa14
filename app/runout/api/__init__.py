"""The HTTP interface. Each module of routes has a `router(service)`, which `app` lists.

What the layers of the application note in a request's ASGI scope for each other.
"""

# The request's headers as a dict of bytes.
HEADERS = "runout.headers"
# The name of the caller's key.
KEY_NAME = "runout.key_name"
# The request's `Record`, on a recorded route.
RECORD = "runout.record"
