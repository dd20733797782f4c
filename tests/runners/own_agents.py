"""A user's small agent as a benchmark, and loopback models that follow a script."""

from tests.servers import chat_reply, picking

NOTES = """
import asyncio, datetime, pytest
from pytest_s1a import Scenario

TEXT, COLOUR = {{"type": "string"}}, {{"type": "string", "enum": ["red", "blue"]}}
PAINT = {{"colour": COLOUR, "twice": {{"type": "boolean"}}}}
SCHEMAS = {{"look": {{}}, "paint": PAINT, "write": {{"text": TEXT, "colour": COLOUR}}}}
done, prompt, query, rule, keywords, settings = [], "Keep notes.", "Go.", None, {{}}, {{}}


def tools():
    from openjiuwen.core.foundation.tool import LocalFunction, ToolCard

    def tool(name, properties):
        async def use(**arguments):
            done.append([name, arguments])
            await after_tool()
            return "ok"

        schema = {{"type": "object", "properties": properties, "required": list(properties)}}
        return LocalFunction(ToolCard(name=name, description=f"Use {{name}}.", input_params=schema), use)

    return [tool(*entry) for entry in SCHEMAS.items()]


async def after_tool():
    pass


def deep_agent(model):
    from openjiuwen.harness import create_deep_agent

    quiet = {{"auto_create_workspace": False, "enable_sys_operation": False}}
    return create_deep_agent(model, tools=tools(), system_prompt=prompt, language="en", **quiet, **settings)


def score(answer):
    return {{"score": len(done), "answer_length": len(answer)}}


build = deep_agent
{changes}


@pytest.mark.s1a(Scenario("notes", episodes=1, max_steps=3, rule=rule))
def test_notes(run_agent, slot_model):
    done.clear()
    run_agent(slot_model, build, query, score=score, **keywords)
    print("DONE", done)
"""


def write_notes(project, changes=""):
    """`changes` is code that replaces the module's defaults. The score is the number of tools that ran."""
    project.write("test_notes.py", NOTES.format(changes=changes))


def deciding(*moves, unsure=()):
    """Takes `moves` in turn, then answers; always blue and true. It is unsure of the keys in `unsure`."""

    def pick(state, question):
        keys = list(question["criteria"])
        made = sum(entry["role"] == "tool" for entry in state["conversation"])
        key = (
            [*moves, "answer now"][min(made, len(moves))]
            if "answer now" in keys
            else {"red": "blue"}.get(keys[0], "true")
        )
        return key, 0.6 if key in unsure else 0.9

    return picking(pick)


def writing(request):
    """A chat model that looks if nothing has been done, writes after painting, and otherwise answers."""
    made = [call["function"]["name"] for one in request["messages"] for call in one.get("tool_calls") or ()]
    if request.get("tool_choice") == "auto" and request["messages"][-1]["role"] != "tool":
        return chat_reply(("look", {}))
    return (
        chat_reply(("write", {"text": "hello", "colour": "red"})) if made[-1:] == ["paint"] else chat_reply(text="Bye.")
    )


def ledger(episode):
    return [call.purpose if call.role == "chat" else "ask" for call in episode.calls]
