// Tests the console's timeline: sessions and prompts, their diffs, and rewind.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { callAsAgent, checkLayouts, clickButton, closeBrowser, page, pressKey, readText, runCLI, waitForDialogClose, waitForText } from "./browser.mjs";

const startPrompt = (label, session = "claude-code") => runCLI("checkpoint", label, "--session", session);
const findRow = (kind, text) => page.locator(`.row.${kind}`, { hasText: text });
const listFiles = () => page.locator(".detail .paths code").allTextContents();
const clickRevert = (path) => page.locator(".detail .paths > div", { hasText: path }).getByRole("button", { name: "Revert…" }).click();
async function selectRow(kind, text) {
  await findRow(kind, text).click();
  await waitForText(text, ".detail h1");
}

mkdirSync("src");
const retry = "package fetch\n\nfunc Retry(send func() error) (err error) {\n\tfor range 3 {\n\t\tif err = send(); err == nil {\n\t\t\treturn nil\n\t\t}\n\t}\n\treturn err\n}\n";
writeFileSync("src/retry.go", retry);
writeFileSync("src/client.go", "package fetch\n\ntype Client struct{}\n");
writeFileSync("README.md", "# fetch\n\nTries three times.\n");
writeFileSync(".gitignore", "*.log\n");
startPrompt("Describe the licence", "codex");
callAsAgent("write", { path: "LICENSE", content: "MIT\n" }, "codex");
startPrompt("Rename the client's file");
callAsAgent("run", { command: "mv src/client.go src/fetcher.go" });
startPrompt("Retry five times");
callAsAgent("run", { command: "sed -i 's/range 3/range 5/' src/retry.go" });
callAsAgent("run", { command: "echo FAIL > test.log; exit 2" });
callAsAgent("run", { command: "sed -i 's/three/five/' README.md" });
await page.goto(runCLI("ui", "--no-browser"));

// A prompt's diff ends at the next prompt, and a session's covers them all.
await selectRow("prompt", "Rename the client's file");
assert.deepEqual(await listFiles(), ["src/client.go → src/fetcher.go"]);
await selectRow("session", "claude-code");
assert.deepEqual((await listFiles()).sort(), ["README.md", "src/client.go → src/fetcher.go", "src/retry.go", "test.log"]);
await selectRow("prompt", "Retry five times");
assert.deepEqual(await listFiles(), ["README.md", "src/retry.go", "test.log"]);
await checkLayouts("prompt");

// A move, a failed command and an ignored file.
await selectRow("call", "mv src/client.go");
await waitForText("renamed", ".detail .paths");
await selectRow("call", "echo FAIL");
await waitForText("failed: exit 2", ".row[aria-current]");
await waitForText("No diff: Git ignores it");
await clickButton("Show anyway");
await waitForText("FAIL", "dialog .line");
await pressKey("Escape");

// Filters.
await page.getByLabel("Session").selectOption("codex");
await findRow("session", "claude-code").waitFor({ state: "detached" });
assert.equal(await page.locator(".row.call").count(), 1);
await page.getByLabel("Session").selectOption("");
await page.getByLabel("Path").fill("src/retry.go");
await page.getByLabel("Path").press("Enter");
await findRow("session", "codex").waitFor({ state: "detached" });
await selectRow("prompt", "Retry five times");
assert.deepEqual(await listFiles(), ["src/retry.go"]);
await page.getByLabel("Path").fill("");
await page.getByLabel("Path").press("Enter");
await findRow("session", "codex").waitFor();

// Reverting one file leaves the others, and rewinding a session leaves the other session's work.
await selectRow("prompt", "Retry five times");
await clickRevert("README.md");
await clickButton("Undo 1 path");
await waitForDialogClose();
assert.match(readText("README.md"), /three/);
assert.match(readText("src/retry.go"), /range 5/);
await clickButton("Rewind this prompt…");
await waitForText(/^Rewind \d calls?$/, "dialog");
await checkLayouts("rewind");
await clickButton(/^Rewind \d/);
await waitForDialogClose();
assert.equal(readText("src/retry.go"), retry);
assert.ok(existsSync("src/fetcher.go"));
await selectRow("session", "claude-code");
await clickButton("Rewind this session…");
await clickButton(/^Rewind \d/);
await waitForDialogClose();
assert.deepEqual(["src/client.go", "src/fetcher.go", "LICENSE"].map(existsSync), [true, false, true]);

// A forced undo does not overwrite an edit that its preview did not show.
callAsAgent("run", { command: "echo agent > a.txt; echo agent > b.txt; echo agent > c.txt" });
writeFileSync("a.txt", "mine\n");
await selectRow("call", "echo agent");
await pressKey("u");
await clickButton("Preview overwriting…");
await waitForText(/^Overwrite and undo/);
writeFileSync("b.txt", "mine too\n");
await clickButton(/^Overwrite and undo/);
await waitForText("files changed after the preview");
await waitForText("2 conflicts");
assert.deepEqual(["a.txt", "b.txt"].map(readText), ["mine\n", "mine too\n"]);
await clickButton("Preview without them…");
await clickButton("Undo 1 call");
await waitForDialogClose();
assert.deepEqual(["a.txt", "b.txt", "c.txt"].map(existsSync), [true, true, false]);

// The selection stays on its call and at its position when new calls push it out of the first page.
const writeNumbered = (number) => callAsAgent("write", { path: `n/${number}.txt`, content: "x\n" }, "bulk");
for (let number = 0; number < 100; number++) writeNumbered(number);
await findRow("call", "n/99.txt").waitFor();
await selectRow("call", "n/2.txt");
const getSelectedTop = () => page.evaluate(() => document.querySelector(".row[aria-current]").getBoundingClientRect().top);
const top = await getSelectedTop();
for (let number = 100; number < 104; number++) writeNumbered(number);
await findRow("call", "n/103.txt").waitFor();
assert.ok(Math.abs((await getSelectedTop()) - top) < 2);
await pressKey("u");
await waitForText("n/2.txt", "dialog .calls");
await pressKey("Escape");

// Of a diff with 150,000 lines, the page renders a bounded part, and the rest on request.
callAsAgent("run", { command: "mkdir big; for i in $(seq 100 149); do seq $i $((i + 2999)) > big/$i; done" });
await selectRow("call", "mkdir big");
assert.ok((await page.locator(".line").count()) <= 1200);
await page.locator(".detail .paths .more button").click();
await clickButton("big/149");
await page.locator(".file", { hasText: "big/149" }).locator(".line.added").first().waitFor();
await closeBrowser();
