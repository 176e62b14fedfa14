"""The HTTP interface. Each module of routes has a `router(service)`, which `app` lists."""
