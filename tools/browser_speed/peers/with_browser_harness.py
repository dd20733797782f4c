"""browser-harness, as a library or through its command, a process a step. Runs in its own environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from browser_harness.admin import daemon_alive
from browser_harness.helpers import goto_url, wait_for_load
from harness_steps import act_and_read


def through_command(action):
    script = f"import json, harness_steps; print(json.dumps(harness_steps.act_and_read({action!r})))"
    command, variables = Path(sys.executable).with_name("browser-harness"), {"PYTHONPATH": str(Path(__file__).parent)}
    return json.loads(subprocess.check_output([command], input=script, text=True, env=os.environ | variables))


def serve(take_step):
    nodes = {}
    for line in sys.stdin:
        request = json.loads(line)
        if "url" in request:
            goto_url(request["url"])
            wait_for_load()
        step, start = request.get("step"), time.perf_counter()
        reading, page, nodes = take_step(step and (nodes[step["name"]], step["operation"], step["argument"]))
        print(json.dumps([time.perf_counter() - start - reading, reading, page]), flush=True)


def main(address, mode):
    # Its own ensure_daemon would detach the daemon, and without an address the daemon searches for browsers.
    daemon = subprocess.Popen([sys.executable, "-m", "browser_harness.daemon"], env=os.environ | {"BU_CDP_WS": address})
    try:
        while not daemon_alive():
            if daemon.poll() is not None:
                sys.exit("browser-harness's daemon didn't attach to Chromium.")
            time.sleep(0.05)
        serve(through_command if mode == "command" else act_and_read)
    finally:
        daemon.terminate()
        daemon.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
