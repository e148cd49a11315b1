// The Chromium page and the helpers of the console's tests, which use it as its owner would.
// Usage of a test: node TEST.mjs BELAY CHROMIUM ADDRESS [SCREENSHOT_DIR], in an empty workspace.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

export const [binary, executablePath, address, screenshotDir] = process.argv.slice(2);
export const runCLI = (...args) => spawnSync(binary, args, { encoding: "utf8", maxBuffer: 64 << 20 }).stdout.trim();
export const callAsAgent = (tool, args, session = "claude-code") => JSON.parse(runCLI("call", tool, JSON.stringify(args), "--session", session));
export const readText = (path) => readFileSync(path, "utf8");

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
export const context = await browser.newContext({ viewport: { width: 1200, height: 700 }, locale: "en-GB" });
export const page = await context.newPage();
const pageErrors = [];
process.once("uncaughtException", async (error) => {
  console.error(error, pageErrors, await page.locator("body").innerText());
  await browser.close();
  process.exit(1);
});
page.on("pageerror", (error) => pageErrors.push(error));
page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && pageErrors.push(message.text()));
page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || pageErrors.push(request.url()));

export const waitForText = (text, within = "body") => page.locator(within).getByText(text).first().waitFor();
export const clickButton = (name) => page.getByRole("button", { name, exact: typeof name === "string" }).first().click();
export const pressKey = (name) => page.keyboard.press(name);
export const waitForDialogClose = () => page.locator("dialog").waitFor({ state: "detached" });
export const takeScreenshot = (name, tab = page) => screenshotDir && tab.screenshot({ path: `${screenshotDir}/${name}.png` });
// The approval buttons ignore clicks briefly after the list changes.
export const waitForClickDelay = () => page.waitForTimeout(700);

// checkLayouts takes a screenshot in each theme and at a width of 400 px, which the page must fit.
export async function checkLayouts(name) {
  const size = page.viewportSize();
  await takeScreenshot(name);
  await page.emulateMedia({ colorScheme: "dark" });
  await takeScreenshot(`${name}-dark`);
  await page.setViewportSize({ width: 400, height: 800 });
  await takeScreenshot(`${name}-narrow`);
  const overflowing = await page.evaluate(() => [...document.querySelectorAll("html, section, .detail, dialog")].filter((element) => element.scrollWidth > element.clientWidth).map(String));
  assert.deepEqual(overflowing, [], name);
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize(size);
}

export async function closeBrowser() {
  assert.deepEqual(pageErrors, []);
  await browser.close();
}
