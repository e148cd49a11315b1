// Tests each view of the console, and its login, while an agent works through the CLI.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import {
  address, binary, callAsAgent, clickButton, closeBrowser, context, page, pressKey, readText, runCLI, takeScreenshot, waitForClickDelay, waitForDialogClose, waitForText,
} from "./browser.mjs";

mkdirSync("src");
writeFileSync("src/retry.go", `package fetch

import "time"

// Retry calls send until it succeeds.
func Retry(send func() error) (err error) {
	pause := 100 * time.Millisecond
	for range 3 {
		if err = send(); err == nil {
			return nil
		}
		time.Sleep(pause)
	}
	return err
}
`);
writeFileSync("README.md", "# fetch\n\nFetches things, and tries three times.\n");
writeFileSync("notes.txt", "one\n");
const original = readText("src/retry.go");

// Each view in its empty state. The login link is single-use.
const link = runCLI("ui", "--no-browser");
await page.goto(link);
for (const [number, name, text] of [[2, "jobs", "No jobs"], [3, "approvals", "No pending approvals"], [4, "audit", "The chain is intact"], [1, "timeline", "Nothing has changed yet"]]) {
  await waitForText("Live");
  await pressKey(`${number}`);
  await waitForText(text);
  await takeScreenshot(`${name}-empty`);
}
assert.ok(!page.url().includes("enter="));
assert.deepEqual(await context.cookies(), []);
const second = await context.newPage();
await second.goto(link);
await second.getByText("This link has been used").waitFor();
await takeScreenshot("used-link", second);
await second.close();
await page.reload();

// Calls appear as they are made.
callAsAgent("write", { path: "src/client.go", content: "package fetch\n\ntype Client struct{}\n" });
callAsAgent("run", { command: "mkdir -p docs && cp README.md docs/index.md" });
callAsAgent("run", { command: "rm -r docs notes.txt" });
runCLI("undo");
callAsAgent("replace", { pattern: "Client", replacement: "Fetcher" });
callAsAgent("batch", { operations: [{ op: "move", path: "src/client.go", to: "src/fetcher.go" }] });
callAsAgent("run", {
  description: "Back off between attempts",
  command: `sed -i 's/range 3/range 5/; s/\\t\\ttime.Sleep(pause)/&\\n\\t\\tpause = min(2*pause, time.Second)/' src/retry.go
    sed -i 's/three times/five times, waiting longer each time/' README.md`,
});
await waitForText("pause = min(2*pause, time.Second)", ".detail");
assert.equal(await page.locator("ins mark").last().textContent(), "5");
await takeScreenshot("timeline");
await page.emulateMedia({ colorScheme: "dark" });
await takeScreenshot("timeline-dark");
await clickButton("Switch between light and dark");
assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(247, 247, 245)");

// Undo by keyboard: first the preview, which changes nothing.
await pressKey("u");
await waitForText("Undo 1 call");
await takeScreenshot("undo");
assert.notEqual(readText("src/retry.go"), original);
await page.getByRole("button", { name: "Undo 1 call" }).press("Enter");
await waitForText("Undid 1 call");
assert.equal(readText("src/retry.go"), original);

// "Back to here" conflicts with a later external edit, and overwrites it only after confirmation.
writeFileSync("src/fetcher.go", "mine\n");
await page.locator(".row.call", { hasText: "write" }).click();
await waitForText("type Client struct{}", ".detail");
await pressKey("b");
await waitForText("2 conflicts with later changes");
await takeScreenshot("undo-conflict");
assert.equal(await page.locator("dialog").getByRole("button", { name: /^Undo/ }).count(), 0);
// Neither a repeating Enter key nor the second click of a double click confirms the second preview.
await page.getByRole("button", { name: "Preview overwriting…" }).focus();
await page.keyboard.down("Enter");
await waitForText(/^Overwrite and undo/);
await page.evaluate(() => {
  const send = fetch;
  window.sent = [];
  window.fetch = (url, options) => (sent.push(url), send(url, options));
});
await page.keyboard.down("Enter");
await page.keyboard.up("Enter");
await page.getByRole("button", { name: /^Overwrite and undo/ }).dispatchEvent("click", { detail: 2 });
assert.doesNotMatch(await page.evaluate(() => sent.join()), /RevertCall/);
await waitForText("mine", "dialog .files");
await takeScreenshot("undo-force");
callAsAgent("write", { path: "after-the-preview.txt", content: "stays\n" });
await clickButton(/^Overwrite and undo/);
await waitForDialogClose();
assert.deepEqual(["src/fetcher.go", "src/client.go", "docs", "notes.txt", "after-the-preview.txt"].map(existsSync), [false, false, false, true, true]);

// File names, content and output are rendered as text, not HTML.
const markup = "<img src=x onerror=alert(1)>";
callAsAgent("write", { path: `${markup}\u202e.txt`, content: `<script>alert(1)</script>\n${"long ".repeat(2000)}\n${"line\n".repeat(700)}` });
await page.locator(".row", { hasText: markup }).click();
await waitForText("<script>alert(1)</script>", ".detail");
await waitForText("\\u202e.txt", ".list");
await takeScreenshot("timeline-odd");
await clickButton(/^Show more/);
assert.equal(await page.locator(".line.added").count(), 702);
await pressKey("j");
await page.locator("h1", { hasText: markup }).waitFor({ state: "detached" });
await pressKey("Tab");
assert.ok(await page.evaluate(() => document.activeElement.matches(".detail")), "Tab leads from the list to the chosen call");

// Jobs stream, and can be stopped.
callAsAgent("run", { command: "echo 'FAIL: TestRetry'; exit 1", background: true });
const job = callAsAgent("run", { command: `printf '\\033[32mready\\033[0m on :5173\\n10%%\\r100%%\\n${markup}\\n'; cat`, description: "Serve the site", background: true, open_stdin: true }).data.job_id;
await pressKey("2");
await page.locator(".row", { hasText: "Serve the site" }).click();
await waitForText(markup, ".output");
callAsAgent("job", { action: "input", job_id: job, text: "GET /é 200\n" });
await waitForText("GET /é 200", ".output");
assert.equal(await page.locator(".output").innerText(), `ready on :5173\n100%\n${markup}\nGET /é 200\n`);
assert.equal(await page.locator("main img, main script").count(), 0);
await takeScreenshot("jobs");
await clickButton("Stop");
await page.locator(".badge", { hasText: "running" }).first().waitFor({ state: "detached" });

// Approvals and pairings.
writeFileSync(".envrc", "");
const hook = { path: ".envrc", content: "export A=1\n", overwrite: true };
assert.equal(callAsAgent("write", hook).error.code, "APPROVAL_REQUIRED");
callAsAgent("run", { command: "touch on-the-host", host: true });
runCLI("pair", "request", "--server", `http://${address}`, "--name", "build-box");
await pressKey("3");
await waitForText("build-box");
await page.waitForFunction(() => document.title.startsWith("(3) "));
await takeScreenshot("approvals");
await waitForClickDelay();
await page.locator(".card", { hasText: ".envrc" }).getByRole("button", { name: "Approve" }).click();
await page.locator(".card", { hasText: ".envrc" }).waitFor({ state: "detached" });
assert.equal(callAsAgent("write", hook).status, "completed");
for (const name of ["j", "Tab", "Enter"]) await pressKey(name); // to the first card, and its Deny
await waitForText("No pending approvals");
assert.ok(!existsSync("on-the-host"));
await page.getByLabel("Its id in the policy file").fill("ci");
await waitForClickDelay();
await clickButton("Pair");
await waitForText("It is shown only now");
await takeScreenshot("pairing-token");
await pressKey("Escape");
await clickButton("Revoke…");
await waitForText("Revoke ci?", "dialog");
assert.doesNotMatch(runCLI("pair", "list"), /revoked/);
await clickButton("Revoke");
await waitForText("revoked");

// Restoring a Git hook requires approval.
runCLI("--tier", "full", "run", "echo original >.git/hooks/pre-push");
runCLI("--tier", "full", "run", "echo replaced >.git/hooks/pre-push");
await pressKey("1");
await waitForText("echo replaced", ".detail");
await pressKey("u");
await clickButton("Undo 1 call");
await waitForText("This needs your approval");
await takeScreenshot("undo-approval");
await clickButton("Approve and undo 1 call");
await waitForDialogClose();
assert.equal(readFileSync(".git/hooks/pre-push", "utf8"), "original\n");

// The audit log.
await pressKey("4");
await waitForText("The chain is intact");
await waitForText("RevokePairing");
await waitForText("rm -r docs notes.txt → ");
await takeScreenshot("audit");
await page.getByLabel("Tool").fill("undo");
await page.locator(".row", { hasText: "RevokePairing" }).waitFor({ state: "detached" });
await page.locator(".row", { hasText: "console" }).first().click();
await waitForText("reply_sha256");
await takeScreenshot("audit-record");
await page.getByLabel("Tool").blur();

// Another workspace, selected in the directory browser.
await pressKey("o");
await clickButton("System dialog…");
await waitForText("There is no desktop");
await takeScreenshot("workspaces");
await clickButton("src/");
await waitForText("No subdirectories");
await clickButton("Open this directory");
await waitForText("src", "#workspace");
await pressKey("?");
await takeScreenshot("keys");
await pressKey("Escape");
await pressKey("o");
await page.locator(".known .row", { hasNotText: "src" }).filter({ hasText: "fetch" }).click();
await waitForDialogClose();
await pressKey("1");
await page.setViewportSize({ width: 400, height: 800 });
await waitForText("echo replaced", ".detail");
await takeScreenshot("narrow");
assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));

// A second tab logs in through the redirect file of `belay ui`, and the hidden tab releases its connection.
mkdirSync("../bin");
writeFileSync("../bin/xdg-open", '#!/bin/sh\nprintf %s "$1" > ../opened', { mode: 0o755 });
spawnSync(binary, ["ui"], { env: { ...process.env, DISPLAY: "none", PATH: resolve("../bin") } });
await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
const third = await context.newPage();
await third.goto(pathToFileURL(readText("../opened")).href, { waitUntil: "commit" });
await third.getByText("echo replaced").first().waitFor();
await waitForText("The console is open in another tab");
await page.evaluate(() => void setTimeout(() => document.dispatchEvent(new Event("visibilitychange"))));
await waitForText("Live");

runCLI("stop");
await waitForText("The daemon has stopped");
await takeScreenshot("stopped");
await closeBrowser();
