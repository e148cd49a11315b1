// Tests the retry guarantees of the packed TypeScript client, with a fetch that drops responses.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Client, type Options } from "belay-client";

const options: Options = { server: process.env.BELAY_SERVER, token: process.env.BELAY_TOKEN!, workspace: process.cwd() };
const belay = new Client(options);

function losing(replies: number, retryTimeoutMs?: number): Client {
  const lossy: typeof fetch = async (...args) => {
    const response = await fetch(...args);
    if (replies-- <= 0) return response;
    await response.arrayBuffer();
    throw new TypeError("the connection broke");
  };
  return new Client({ ...options, fetch: lossy, retryTimeoutMs });
}

const append = { command: "echo x >> log" };
assert.equal((await losing(2).runCommand(append)).replayed, true);
assert.equal((await belay.runCommand(append)).replayed, false);
let last;
for await (last of losing(1).streamCommand({ run: append }));
assert.equal(last?.report?.exit_code, 0);
const lost = await losing(Infinity, 50).runCommand(append).catch((error) => error);
assert.deepEqual([lost.code, lost.effect], ["UNAVAILABLE", "unknown"]);
assert.equal((await belay.runCommand({ ...append, call_id: lost.call_id })).replayed, true);
assert.equal(readFileSync("log", "utf8"), "x\n".repeat(4));

assert.equal((await losing(1).readFile({ path: "log" })).total_lines, 4);
await assert.rejects(losing(1).addGrant({ kind: "packages", dry_run: true }), { code: "UNAVAILABLE", effect: "unknown" });

const written = await belay.writeFile({ path: "f", content: "1" });
await belay.writeFile({ path: "f", content: "2" });
const conflict = await belay.revertCall({ calls: [written.call_id] }).catch((error) => error);
assert.deepEqual([conflict.code, conflict.data.conflicts[0].call_id], ["UNDO_CONFLICT", written.call_id]);
await assert.rejects(belay.streamCommand({ job_id: "none" }).next(), { code: "NOT_FOUND", next_action: /action=list/ });
await assert.rejects(new Client({ ...options, token: "wrong" }).health(), { code: "UNAUTHENTICATED" });
await assert.rejects(belay.health({}, { signal: AbortSignal.abort() }), { name: "AbortError" });
assert.throws(() => new Client({ token: "secret", server: "http://daemon.invalid" }), /without TLS/);
for (const server of ["localhost:50051", "127.0.0.1:50051", "http://"]) assert.throws(() => new Client({ token: "secret", server }), /is not a URL/);
await new Client({ ...options, session: "é日本" }).writeFile({ path: "h", content: "" });
assert.equal((await belay.listCalls({ limit: 1 })).calls[0].session, "é日本");
// @ts-expect-error: the compiler rejects a mistyped argument, and so does the daemon.
await assert.rejects(belay.writeFile({ path: "g", content: "", dry_rum: true }), { code: "INVALID_ARGUMENT" });
