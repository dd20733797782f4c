// An agent on the tool loop of OpenAI's own Node SDK, which reads its address and key from the environment.
import OpenAI from "openai";

const lights = {};
const parameters = {
  type: "object",
  properties: { room: { type: "string", enum: ["hall", "kitchen", "bedroom"] }, on: { type: "boolean" } },
  required: ["room", "on"],
};

function flip({ room, on }) {
  lights[room] = on;
  return "Done.";
}

const run = new OpenAI().chat.completions.runTools({
  model: "gpt-4o",
  user: crypto.randomUUID(),
  messages: [
    { role: "system", content: "You control the lights." },
    { role: "user", content: process.argv[2] },
  ],
  tools: [
    {
      type: "function",
      function: { name: "switch", description: "Switch a light.", parameters, parse: JSON.parse, function: flip },
    },
  ],
});
console.log(JSON.stringify({ output: await run.finalContent(), lights }));
