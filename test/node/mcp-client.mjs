// Calls tools through the official TypeScript MCP client: a line of {name, arguments} in, a line of outcome out.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp", "--structured"], env: process.env }));
await client.listTools(); // validates each tool against the protocol schema
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify((await client.callTool(JSON.parse(line))).structuredContent));
}
await client.close();
