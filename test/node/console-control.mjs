// Tests the console's approvals, jobs, audit and workspaces, while an agent works through the MCP client.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { binary, callAsAgent, checkLayouts, clickButton, closeBrowser, page, pressKey, runCLI, waitForClickDelay, waitForDialogClose, waitForText } from "./browser.mjs";

const agent = spawn(process.execPath, [resolve(import.meta.dirname, "mcp-client.mjs"), binary], { stdio: ["pipe", "pipe", "inherit"] });
const outcomes = createInterface({ input: agent.stdout })[Symbol.asyncIterator]();
async function callOverMCP(name, args) {
  agent.stdin.write(`${JSON.stringify({ name, arguments: args })}\n`);
  return JSON.parse((await outcomes.next()).value);
}
const findCard = (text) => page.locator(".card", { hasText: text });

// While the console is open, this write would wait for a decision instead of being blocked.
callAsAgent("run", { command: "echo true > .git/hooks/pre-commit" }, "script");

// An approval shows the diff, or all of the command.
const hook = { path: ".envrc", content: "export A=1\n" };
const hostCommand = { command: `echo first\n${": padding\n".repeat(4)}: ${"long ".repeat(80)}\necho last`, host: true };
assert.equal((await callOverMCP("write", hook)).error.code, "APPROVAL_REQUIRED");
assert.equal((await callOverMCP("run", hostCommand)).error.code, "APPROVAL_REQUIRED");
await page.goto(runCLI("ui", "--no-browser"));
await waitForText("Live");
await pressKey("3");
assert.equal(await findCard("echo first").locator(".command").textContent(), hostCommand.command);
await waitForText("+export A=1", ".preview");
await checkLayouts("approvals-mcp");
await waitForClickDelay();
await findCard(".envrc").getByRole("button", { name: "Approve" }).click();
await findCard(".envrc").waitFor({ state: "detached" });
assert.equal((await callOverMCP("write", hook)).status, "completed");

// So does one for an ordinary file outside the workspace.
assert.equal((await callOverMCP("write", { path: resolve("../../outside.txt"), content: "outside\n" })).error.code, "APPROVAL_REQUIRED");
await waitForText("+outside", ".preview");
await waitForText("also allows other content");
await checkLayouts("approvals-outside");
await findCard("outside.txt").getByRole("button", { name: "Deny" }).click();
await findCard("outside.txt").waitFor({ state: "detached" });
assert.equal((await callOverMCP("write", { path: resolve("../../outside.txt"), content: "outside\n" })).error.code, "POLICY_DENIED");

// A denial lasts for its scope, until it is removed.
await findCard("echo first").getByRole("combobox").selectOption("workspace");
await findCard("echo first").getByRole("button", { name: "Deny" }).click();
await waitForText("denied", ".grant");
for (let attempt = 0; attempt < 2; attempt++) assert.equal((await callOverMCP("run", hostCommand)).error.code, "POLICY_DENIED");
await checkLayouts("grants");
await page.locator(".grant", { hasText: "denied" }).getByRole("button").click();
await clickButton("Remove");
await waitForDialogClose();
assert.equal((await callOverMCP("run", hostCommand)).error.code, "APPROVAL_REQUIRED");
agent.stdin.end();
await once(agent, "exit");

// A running call links to its own job. The streams are in order, and a text selection survives new output.
const startJob = (command, description) => callAsAgent("run", { command, description, background: true, open_stdin: true }).data.job_id;
const job = startJob("while read fd line; do echo $line >&$fd; done", "older job");
startJob("cat", "newer job");
let expectedOutput = "";
for (const [fd, line] of [[1, "one"], [2, "two"], [1, "three"], [2, "four"]]) {
  callAsAgent("job", { action: "input", job_id: job, text: `${fd} ${line}\n`, until: line });
  expectedOutput += `${line}\n`;
}
await pressKey("1");
await page.locator(".row.call", { hasText: "older job" }).click();
await waitForText("older job", ".detail h1");
await page.getByRole("link", { name: "See its output" }).click();
await waitForText("four", ".output");
assert.equal(await page.locator(".output").innerText(), expectedOutput);
await page.evaluate(() => {
  const text = document.querySelector(".output").lastChild.firstChild;
  getSelection().setBaseAndExtent(text, 0, text, 3);
});
callAsAgent("job", { action: "input", job_id: job, text: "1 five\n" });
await waitForText("five", ".output");
assert.equal(await page.evaluate(() => String(getSelection())), "one");
await clickButton("Stop");
await waitForText("stopped", ".row[aria-current]");
assert.equal(await page.locator(".badge.bad").count(), 0);
await checkLayouts("jobs-stopped");

// The audit shows a denial, an argv command and a blocked write, and filters by absolute path and by session.
runCLI("run", "--", "sh", "-c", "echo true");
await pressKey("4");
await page.locator(".row", { hasText: "AnswerApproval" }).getByText("denied").first().waitFor();
await page.locator(".row", { hasText: "while read fd line" }).getByText("ended").waitFor();
await waitForText("sh -c echo true", ".records");
await checkLayouts("audit-denial");
await page.getByLabel("Path contains").fill(resolve(".git/hooks/pre-commit"));
await page.locator(".row", { hasText: "AnswerApproval" }).first().waitFor({ state: "detached" });
await waitForText("blocked write .git/hooks/pre-commit", ".records");
await page.getByLabel("Session").fill("claude-code");
await waitForText("No records match");

// After a restart, the dialog lists a workspace that is not open, and accepts ~.
runCLI("stop");
await waitForText("The daemon has stopped");
mkdirSync("../other");
await page.goto(runCLI("ui", "--no-browser", "--workspace", "../other"));
await waitForText("Live");
await pressKey("o");
await page.locator(".known .row", { hasText: "fetch" }).waitFor();
await page.getByLabel("Directory", { exact: true }).fill("~");
await pressKey("Enter");
await page.waitForFunction((home) => document.querySelector("dialog input").value === home, realpathSync(homedir()));
await pressKey("Escape");
runCLI("stop");
await closeBrowser();
