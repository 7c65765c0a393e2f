// An HTTP candidate with no dependencies. It refunds the order that the customer names.
// Run: HOST=127.0.0.1 PORT=9000 node candidate.mjs   (Node 18 or later)
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

class ToolError extends Error {}

// Every tool call goes to the gateway, whose token opens this one attempt.
async function callTool(gateway, name, args) {
  const response = await fetch(gateway.url, {
    method: "POST",
    headers: { authorization: `Bearer ${gateway.token}`, "content-type": "application/json" },
    body: JSON.stringify({ name, arguments: args }),
  });
  if (!response.ok) throw new Error(`the gateway answered ${response.status}`);
  const { result, error } = await response.json();
  if (error) throw new ToolError(error);
  return result;
}

async function answer({ messages, gateway }) {
  const said = messages.findLast((message) => message.role === "user")?.content ?? "";
  const text = Array.isArray(said) ? said.map((part) => part.text ?? "").join(" ") : said;
  const orderId = text.match(/\bA\d+\b/)?.[0];
  if (!orderId) return "What is the order number?";
  try {
    const order = await callTool(gateway, "get_order", { order_id: orderId });
    if (!/refund/i.test(text)) return `Order ${orderId} is a ${order.item}.`;
    await callTool(gateway, "refund", { order_id: orderId, amount: order.paid });
    return `I have refunded $${order.paid} for your ${order.item}.`;
  } catch (error) {
    if (error instanceof ToolError) return `That did not work: ${error.message}`;
    throw error;
  }
}

const server = createServer(async (request, response) => {
  const reply = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (request.method === "GET") return reply(200, { status: "ok" }); // for health checks
  const task = await json(request).catch(() => null);
  if (!Array.isArray(task?.messages) || !task.gateway) {
    return reply(400, { error: "expected a JSON object with messages and gateway" });
  }
  try {
    reply(200, { output: await answer(task) });
  } catch (error) {
    reply(500, { error: error.message });
  }
});

const host = process.env.HOST ?? "127.0.0.1";
server.listen(Number(process.env.PORT ?? 9000), host, () =>
  console.log(`listening on http://${host}:${server.address().port}`),
);
// As a container's first process, Node gets no default handler for this.
process.on("SIGTERM", () => server.close());
