"""browser-use's driver, called as its `Agent.step` calls it, with every default. Runs in its own environment."""

import asyncio
import json
import sys
import time

from browser_use import BrowserSession, Tools
from browser_use.agent.prompts import AgentMessagePrompt

ACTIONS = {"click": "click", "type": "input", "select": "select_dropdown"}


class BrowserUse:
    def __init__(self, session):
        self.session, self.tools = session, Tools()
        self.action_model = self.tools.registry.create_action_model()

    async def open(self, url):
        await self.perform("navigate", url=url)
        await self.read()

    async def step(self, step):
        start = time.perf_counter()
        if step:
            text = {"text": step["argument"]} if step["argument"] else {}
            await self.perform(ACTIONS[step["operation"]], index=self.index_of(step["name"]), **text)
        acted = time.perf_counter()
        page = await self.read()
        return acted - start, time.perf_counter() - acted, page

    def index_of(self, name):
        nodes = self.state.dom_state.selector_map
        return next(
            index for index, node in nodes.items() if node.ax_node and (node.ax_node.name or "").strip() == name
        )

    async def perform(self, action, **parameters):
        result = await self.tools.act(self.action_model(**{action: parameters}), self.session)
        if result.error:
            raise RuntimeError(result.error)

    async def read(self):
        """Its agent takes a screenshot at every step, even without vision. The text is its prompt's <browser_state>."""
        self.state = await self.session.get_browser_state_summary(include_screenshot=True)
        return AgentMessagePrompt(self.state, file_system=None)._get_browser_state_description()


async def main(address):
    replies, sys.stdout = sys.stdout, sys.stderr
    session = BrowserSession(cdp_url=address, viewport={"width": 1280, "height": 720})
    await session.start()
    try:
        driver = BrowserUse(session)
        while line := await asyncio.to_thread(sys.stdin.readline):
            request = json.loads(line)
            reply = await (driver.open(request["url"]) if "url" in request else driver.step(request["step"]))
            print(json.dumps(reply), file=replies, flush=True)
    finally:
        await session.stop()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
