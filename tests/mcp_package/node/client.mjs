// The TypeScript client: `node client.mjs URL` or `node client.mjs COMMAND...`.
// Each line of input is a tool call, and each line of output its result.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: process.env.NEGOTIATION } });
const headers = { "Auditcore-Conversation": "typescript" };
await client.connect(
  command.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(command), { requestInit: { headers } })
    : new StdioClientTransport({ command, args }),
);
await client.listTools();
console.log(JSON.stringify(client.getNegotiatedProtocolVersion()));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
