// A server on the official TypeScript SDK that refuses `initialize`. Given a port it speaks HTTP, and wants KEY in the query.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [port] = process.argv.slice(2);

function build() {
  const server = new McpServer({ name: "stateless", version: "1" });
  const inputSchema = z.object({
    region: z.string().meta({ "x-mcp-header": "Region" }),
    options: z.object({ copies: z.int().meta({ "x-mcp-header": "Copies" }), now: z.boolean().meta({ "x-mcp-header": "Now" }) }).optional(),
  });
  server.registerTool("save", { inputSchema }, ({ region }) => ({ content: [{ type: "text", text: `${region}, with ${process.env.KEY}` }] }));
  server.registerTool("later", {}, () => inputRequired({ requestState: "half way" }));
  const sure = inputRequired.elicit({ message: "Sure?", requestedSchema: { type: "object", properties: {} } });
  server.registerTool("confirm", {}, () => inputRequired({ inputRequests: { sure } }));
  return server;
}

if (port) {
  const handle = toNodeHandler(createMcpHandler(build, { legacy: "reject" }));
  createServer((request, response) => {
    const key = new URL(request.url, "http://server").searchParams.get("apiKey");
    return key === process.env.KEY ? handle(request, response) : response.writeHead(401).end();
  }).listen(port, "127.0.0.1");
} else {
  serveStdio(build, { legacy: "reject" });
}
