// Three rounds of a conversation on Vercel's AI SDK, which refers to the items of earlier replies by their ids.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, tool } from "ai";

const model = createOpenAI({ baseURL: process.argv[2], apiKey: "unused" })("gpt-5");
const queue = { type: "string", enum: ["billing", "shipping", "account"] };
const assign = tool({
  inputSchema: jsonSchema({ type: "object", properties: { queue }, required: ["queue"] }),
  execute: async ({ queue }) => console.log(queue) ?? "Done.",
});

const messages = [];
for (let round = 0; round < 3; round++) {
  messages.push({ role: "user", content: "parcel" });
  const { response } = await generateText({ model, messages, tools: { assign }, stopWhen: stepCountIs(2) });
  messages.push(...response.messages);
}
