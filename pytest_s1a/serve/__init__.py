"""Chat requests over HTTP: one turn handler behind the proxy and the endpoint of `run_app`; and Jev's wire."""
