"""browser-use's agent as its quickstart builds it, with every default but `use_vision` and the marks of its clicks."""

import asyncio
import sys

from browser_use import Agent, Browser, ChatOpenAI


async def main(task, cdp_url, vision):
    # A mark stays in the page for a second, so the next prompt would count its elements in some runs only.
    llm, browser = ChatOpenAI(model="gpt-4.1-mini"), Browser(cdp_url=cdp_url, highlight_elements=False)
    history = await Agent(task=task, llm=llm, browser=browser, use_vision=vision == "vision").run()
    sys.exit("\n".join(filter(None, history.errors())) or None)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
