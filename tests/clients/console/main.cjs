// Drives the console in headless Chromium. Usage: main.cjs FLOW SIGN_IN_LINK
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");
const { signIn } = require("./browser.cjs");

const flows = { ...require("./first-steps.cjs"), ...require("./fleet.cjs"), ...require("./on-call.cjs") };

async function main() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const troubles = [];
  let page;
  try {
    page = await signIn(browser, troubles);
    const colleague = (address) => signIn(browser, troubles, address);
    for (const step of flows[process.argv[2]]) await step(page, colleague);
    assert.deepEqual(troubles, []);
  } catch (error) {
    console.error(page?.url(), await page?.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

void main();
