import contextlib
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.log_samples import script
from tools.log_samples.server import serving
from tools.overhead.contest import PEERS, ROOT, environment, peer_python

SAMPLES = ROOT / "tests/audit/logs/samples"
APPS_BY_LOGGER = {
    "litellm": ("chat", "responses", "anthropic"),
    "spend": ("chat", "responses", "anthropic", "anthropic_stream"),
    "langfuse": ("chat", "responses", "parse", "langchain", "langchain_responses", "langchain_anthropic"),
    "otel": ("chat", "responses", "anthropic", "gemini", "langchain", "pydantic_ai"),
    "openinference": (
        *("chat", "responses", "anthropic", "anthropic_stream", "gemini"),
        *("langchain", "langchain_anthropic", "agents", "agents_chat"),
    ),
    "openllmetry": ("chat", "anthropic"),
    "phoenix": ("langchain",),
    "ai": ("vercel",),
}
SDKS = ("openai==3.76.1", "anthropic==2.25.0")
TRACERS = (
    "log-tracers",
    *SDKS,
    *("google-genai<3", "openai-agents==0.30.0", "pydantic-ai-slim[openai]", "langfuse==5.3.0"),
    *("langchain==1.7.1", "langchain-openai", "langchain-anthropic", "arize-phoenix-client", "pandas", "pyarrow"),
    *(f"openinference-instrumentation-{name}" for name in ("openai", "anthropic", "google-genai", "langchain")),
    *(f"opentelemetry-instrumentation-genai-{name}" for name in ("openai", "anthropic", "langchain")),
    *("openinference-instrumentation-openai-agents", "opentelemetry-instrumentation-google-genai"),
)
LITELLM = ("log-litellm", *SDKS, "litellm[proxy]==1.108.22")
# Later releases write the attributes of OpenTelemetry's own instrumentation.
OPENLLMETRY = (
    "log-openllmetry",
    *SDKS,
    *(f"opentelemetry-instrumentation-{name}==0.47.5" for name in ("openai", "anthropic")),
    *("opentelemetry-semantic-conventions-ai==0.4.13", "opentelemetry-sdk==1.38.0", "wrapt<2", "httpx"),
)
PHOENIX = ("log-phoenix", "arize-phoenix", "opentelemetry-sdk<1.45")
ENVIRONMENTS = {"litellm": LITELLM, "spend": LITELLM, "openllmetry": OPENLLMETRY}
NODE_PACKAGES = ("ai@6", "@ai-sdk/openai@3", "zod", "@opentelemetry/sdk-trace-base", "@opentelemetry/otlp-transformer")
SETTINGS = {
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "sk-none"),
    **dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True"),
    **dict.fromkeys(("OTEL_SDK_DISABLED", "PHOENIX_TELEMETRY_ENABLED", "PHOENIX_ALLOW_EXTERNAL_RESOURCES"), "false"),
    "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
    "PYTHONPATH": str(ROOT),
}


def command(logger, app):
    """Return the command that runs an app, but for its last word, which is the file to write."""
    if app != "vercel":
        return [peer_python(*ENVIRONMENTS.get(logger, TRACERS)), "-m", "tools.log_samples.loggers", logger, app]
    folder = PEERS / "log-vercel"
    if not folder.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *NODE_PACKAGES], check=True)
    constants = {name: value for name, value in vars(script).items() if name.isupper()}
    return ["node", shutil.copy(Path(__file__).with_name("vercel.mjs"), folder), json.dumps(constants)]


@contextlib.contextmanager
def phoenix(env):
    """Run Phoenix's server, and name it in `env`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    env["PHOENIX_COLLECTOR_ENDPOINT"] = "http://{}:{}".format(*address)
    settings = {"PHOENIX_HOST": address[0], "PHOENIX_PORT": str(address[1]), "PHOENIX_GRPC_PORT": "0"}
    words = [peer_python(*PHOENIX), "-m", "phoenix.server.main", "serve"]
    with subprocess.Popen(words, env=env | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionError), socket.create_connection(address):
                    break
                time.sleep(1)
            yield
        finally:
            server.terminate()


def scrubbed(value):
    """Return a value without its tracebacks, which hold paths."""
    if isinstance(value, dict):
        return {key: scrubbed(member) for key, member in value.items()}
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    return "(a traceback)" if isinstance(value, str) and 'File "' in value else value


def save(name, entries, origin):
    lines = (json.dumps(scrubbed(entry), ensure_ascii=False, separators=(",", ":")) + "\n" for entry in entries)
    text = "".join(lines).replace(origin, "http://127.0.0.1")
    (SAMPLES / f"{name}.{'json' if name.startswith(('otel', 'langfuse', 'ai')) else 'jsonl'}").write_text(text, "utf-8")


def write(logger, app):
    with tempfile.TemporaryDirectory() as folder, serving() as (origin, pairs):
        bases = {"OPENAI_BASE_URL": f"{origin}/v1", "ANTHROPIC_BASE_URL": origin, "GOOGLE_GEMINI_BASE_URL": origin}
        env = environment(folder) | SETTINGS | bases | {"HOME": folder}
        file = Path(folder, "entries.json")
        with phoenix(env) if logger == "phoenix" else contextlib.nullcontext():
            subprocess.run([*command(logger, app), file], cwd=folder, env=env, check=True)
        save(f"{logger}-{app}", json.loads(file.read_text()), origin)
        if logger not in ("litellm", "spend"):  # a gateway sends requests of its own making
            save(f"pairs-{app}", pairs, origin)


for logger, apps in APPS_BY_LOGGER.items():
    for app in apps:
        if not sys.argv[1:] or {logger, app, f"{logger}-{app}"} & set(sys.argv[1:]):
            print(f"{logger}-{app}", flush=True)
            write(logger, app)
