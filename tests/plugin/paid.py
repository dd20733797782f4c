from tests.project import PARITY, parity_of
from tests.servers import picking


def with_paid_model(project, server):
    """The parity benchmark, and a model "paid" on `server` that has a price and is always right."""
    project.write("test_parity.py", PARITY)
    project.add_model("paid", kind="jev", url=server.url, retries=0, usd_per_million_input=1, usd_per_million_output=1)
    server.respond = picking(parity_of)
    return project
