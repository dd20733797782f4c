// `node vercel.mjs SCRIPT FILE` makes the script's calls with Vercel's AI SDK, and saves its spans as OTLP JSON.
import { writeFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { generateText, jsonSchema, Output, stepCountIs, tool } from "ai";

const { MODEL, ROUTE, JUDGE, SHOP, URGENT, TOOL } = JSON.parse(process.argv[2]);
const exporter = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
const telemetry = { isEnabled: true, tracer: provider.getTracer("ai") };

function ask([system, prompt], settings) {
  return generateText({ model: openai.chat(MODEL), system, prompt, experimental_telemetry: telemetry, ...settings });
}

await ask(ROUTE);
await ask(JUDGE, { output: Output.object({ schema: jsonSchema(URGENT) }) });
const inputSchema = jsonSchema(TOOL.parameters);
const tools = { [TOOL.name]: tool({ description: TOOL.description, inputSchema, execute: async () => "shipped" }) };
await ask(SHOP, { tools, stopWhen: stepCountIs(2) });

await provider.forceFlush();
const otlp = new TextDecoder().decode(JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans()));
writeFileSync(process.argv[3], `[${otlp}]`);
