// Tests the parts of the adapters and of the local transport that the agent loops do not use.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, openAsBlob, readFileSync, symlinkSync } from "node:fs";
import { BelaySandbox } from "belay-client/ai-sdk";
import { BelayBackend } from "belay-client/deepagents";
import { BelaySandboxClient } from "belay-client/openai-agents";

const sandbox = new BelaySandbox();
const checkpoint = await sandbox.checkpoint("contract");
const bytes = Uint8Array.from({ length: 700_000 }, (_, index) => index);
await sandbox.writeBinaryFile({ path: "a b/data", content: bytes });
assert.deepEqual(await sandbox.readBinaryFile({ path: "a b/data" }), bytes);
await sandbox.writeFile({ path: "a b/data", content: ReadableStream.from([bytes.subarray(1), bytes.subarray(0, 1)]) });
assert.deepEqual(await sandbox.readBinaryFile({ path: "a b/data" }), Uint8Array.from(bytes, (byte) => byte + 1).with(-1, 0));
await sandbox.client.upload({ path: "copy" }, await openAsBlob("a b/data"));
assert.deepEqual(await sandbox.stat({ path: "copy" }), { type: "file", size: bytes.length });
await sandbox.writeTextFile({ path: "lines", content: "1\n2\n3\n" });
assert.equal(await sandbox.readTextFile({ path: "lines", startLine: 2, endLine: 9 }), "2\n3");
assert.deepEqual(await sandbox.listDirectory({ path: "a b" }), [{ name: "data", type: "file" }]);
for (const method of ["readFile", "readTextFile", "stat", "listDirectory"]) assert.equal(await sandbox[method]({ path: "missing" }), null);
symlinkSync("lines", "link");
assert.deepEqual([await sandbox.deleteFile({ path: "link" }), await sandbox.deleteFile({ path: "link" }), existsSync("lines")], [true, false, true]);
assert.equal(await sandbox.deleteFile({ path: "copy" }), true);
await assert.rejects(sandbox.deleteFile({ path: "a b" }));
await assert.rejects(sandbox.writeBinaryFile({ path: "../outside", content: bytes }), { code: "APPROVAL_REQUIRED" });

const limited = await sandbox.run({ command: "printf $WORD; exit 3", env: { WORD: "abcdef" }, maxOutputLength: 2 });
assert.deepEqual(limited, { exitCode: 3, stdout: "ab", stderr: "", stdoutLength: 6, stderrLength: 0 });
const cat = await sandbox.spawn({ command: "cat", stdin: true });
await new Blob(["input"]).stream().pipeTo(cat.stdin);
assert.deepEqual([await new Response(cat.stdout).text(), await cat.wait()], ["input", { exitCode: 0 }]);
const sleeper = await sandbox.spawn({ command: "sleep 600" });
await sleeper.kill();
assert.notEqual((await sleeper.wait()).exitCode, 0);

// The client starts another daemon, and the checkpoint has survived.
execFileSync("belay", ["stop"]);
await sandbox.rewind(checkpoint);
assert.equal(existsSync("lines"), false);

await sandbox.writeTextFile({ path: "earlier", content: "" });
await sandbox.checkpoint("no changes follow");
assert.deepEqual([await sandbox.rewind(), existsSync("earlier")], [null, true]);

const backend = new BelayBackend();
assert.deepEqual((await backend.grep("CORRECT", "/", "*.txt", 5, { ignoreCase: true })).matches, [{ path: `${process.cwd()}/source.txt`, line: 1, text: "correct" }]);
assert.deepEqual((await backend.glob("*.sh")).files.map(({ path }) => path), [`${process.cwd()}/test.sh`]);
assert.match((await backend.read("missing")).error, /NOT_FOUND/);
assert.equal((await backend.downloadFiles(["missing"]))[0].error, "file_not_found");
assert.equal((await backend.write("/large_tool_results/1", "x")).error, undefined);

const { shell, editor } = new BelaySandboxClient();
const { output } = await shell.run({ commands: ["echo one", "sleep 600"], timeoutMs: 3000 });
assert.deepEqual(output.map(({ stdout, outcome }) => [stdout, outcome.type]), [["one\n", "exit"], ["", "timeout"]]);
assert.equal((await editor.updateFile({ path: "source.txt", diff: "@@\n-absent\n+x\n" })).status, "failed");
await editor.updateFile({ path: "source.txt", moveTo: " moved", diff: "@@\n-correct\n+x" });
assert.equal(readFileSync(" moved", "utf8"), "x\n");
