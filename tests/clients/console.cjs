// Drives the console in headless Chromium. Usage: console.cjs fleet|empty|notifications SIGN_IN_LINK
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");
const { chromium } = require("playwright-core");

const [flow, link] = process.argv.slice(2);
const { origin } = new URL(link);
const MARKUP = `<img src=x onerror=alert(1)>"'&amp;`;

const shows = (page, text) => page.locator("main").getByText(text).locator("visible=true").first().waitFor();
const rows = (page) => page.locator("tbody tr");
const open = (page, text) => page.locator("td a", { hasText: text }).first().click();

/** Does something that loads another page, and waits for that. */
async function go(page, action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}

async function decide(page, title, fields = {}) {
  const menu = page.locator(".menu", { has: page.locator("summary", { hasText: title }) });
  await menu.locator("summary").click();
  for (const [name, value] of Object.entries(fields)) await menu.locator(`[name=${name}]`).fill(value);
  await go(page, () => menu.locator("button").click());
}

async function fitsANarrowScreen(page) {
  await page.setViewportSize({ width: 360, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, page.url());
  await page.setViewportSize({ width: 1280, height: 800 });
}

async function triage(page) {
  assert.equal(await rows(page).count(), 12);
  await fitsANarrowScreen(page);
  await page.keyboard.press("/");
  await page.keyboard.type("tax_for");
  await go(page, () => page.keyboard.press("Enter"));
  assert.equal(await rows(page).count(), 1);
  await page.keyboard.press("j");
  await go(page, () => page.keyboard.press("Enter"));
  await page.locator("section", { hasText: "Over-represented" }).getByText("ap-south").waitFor();
  await decide(page, "Link a ticket", { value: MARKUP });
  await shows(page, MARKUP);
  await decide(page, "Ask for data", { files: "/var/log/billing.log" });
  await shows(page, "/var/log/billing.log");
  await decide(page, "Resolve", { versions: "4.19.0" });
  await shows(page, "4.19.0");

  await go(page, () => page.keyboard.press("1"));
  assert.equal(await rows(page).count(), 11);
  for (const text of ["RangeError", "SyntaxError"])
    await rows(page).filter({ hasText: text }).locator("input").check();
  await go(page, () => page.getByRole("button", { name: "Merge the chosen" }).click());
  await page.locator("[name=variant]").last().check();
  await go(page, () => page.locator("[value=split]").click());
  await go(page, () => page.keyboard.press("1"));
  assert.equal(await rows(page).count(), 11);
}

async function investigate(page) {
  await go(page, () => open(page, "print_account"));
  await shows(page, "const char *label = account->title");
  await fitsANarrowScreen(page);
  await decide(page, "Investigate", { good: "v1.0" });
  await shows(page, "running");
  await shows(page, "Commit 7101fcbcef brought the bug in");
  await fitsANarrowScreen(page);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Download the reproducer").click(),
  ]);
  assert.match(execFileSync("tar", ["-xOf", await download.path()], { encoding: "utf8" }), /deposit/);

  await go(page, () => page.getByText("Label lines").click());
  const top = () => page.locator(".ranking li code").first().textContent();
  const first = await top();
  await fitsANarrowScreen(page);
  await go(page, () => page.keyboard.press("c"));
  assert.notEqual(await top(), first);
  await go(page, () => page.keyboard.press("u"));
  assert.equal(await top(), first);
  await go(page, () => page.keyboard.press("f"));
  assert.match(await page.locator(".labels").textContent(), /faulty/);
}

async function searchCommits(page) {
  await go(page, () => page.keyboard.press("4"));
  await page.locator("textarea").fill(`interest is added twice a month </textarea>${MARKUP}`);
  await go(page, () => page.getByRole("button", { name: "Find suspects" }).click());
  assert.match(await page.locator("details[open]").first().textContent(), /Add monthly interest/);
  await shows(page, "canary");
  await fitsANarrowScreen(page);
}

async function firstReport(page) {
  await shows(page, "Your DSN");
  const command = await page.getByText("curl -H").textContent();
  const input = `Traceback (most recent call last):\n  File "<b>.py", line 1, in pay\nKeyError: ${MARKUP}\n`;
  execFileSync("sh", ["-c", command.replace("@crash.txt", "@- --silent --fail")], { input });
  await go(page, () => open(page, "KeyError"));
  await shows(page, MARKUP);
  assert.equal(await page.locator("main img").count(), 0);
}

/** Another port of the same host gets the cookie sent along, so only the console's own guard is in the way. */
async function formsOfOtherSitesAreRefused(page) {
  const bucket = page.url();
  const form = `<form method=post action="${bucket}"><button name=do value=ignore>Go</button></form>`;
  const site = http.createServer((_, response) => response.setHeader("content-type", "text/html").end(form));
  await once(site.listen(0, "127.0.0.1"), "listening");
  await page.goto(`http://127.0.0.1:${site.address().port}`);
  await go(page, () => page.locator("button").click());
  site.close();
  await shows(page, "This form was sent from another site");
  await page.goto(bucket);
  assert.equal(await page.getByText("Reopen", { exact: true }).count(), 0);
}

async function pagesNeedAToken(page) {
  const bucket = page.url();
  await go(page, () => page.getByText("Sign out").click());
  await page.goto(bucket);
  await page.locator("#token").fill("wrong");
  await go(page, () => page.keyboard.press("Enter"));
  await page.getByRole("alert").waitFor();
  await page.locator("#token").fill(link.split("token=")[1]);
  await go(page, () => page.keyboard.press("Enter"));
  assert.equal(page.url(), bucket);
}

/** The receiver accepts the test, refuses the first delivery, and accepts the rest. */
async function notifications(page) {
  const press = (name) => go(page, () => page.getByRole("button", { name, exact: true }).click());
  const reloadUntil = async (text) => {
    while ((await page.getByText(text, { exact: true }).count()) === 0) await page.goto(page.url());
  };
  await go(page, () => page.keyboard.press("5"));
  await shows(page, "None yet");
  await page.locator("[name=format]").selectOption("Signed webhook");
  await page.locator("[name=description]").fill(MARKUP);
  await page.locator("[name=to]").fill("no address");
  await page.getByLabel("Spikes").uncheck();
  await press("Add");
  await shows(page, "The URL: must be an http");
  await page.locator("[name=to]").fill(`http://${new URL(link).searchParams.get("receiver")}/sesame`);
  await press("Add");
  await shows(page, "whsec_");
  await shows(page, "Sends new, regression, verdict");
  await shows(page, MARKUP);
  await press("Test");
  await shows(page, "The test succeeded");
  assert.doesNotMatch(await page.content(), /sesame|whsec_/);

  await go(page, () => page.keyboard.press("1"));
  await firstReport(page);
  await go(page, () => page.keyboard.press("5"));
  await reloadUntil("Retry now");
  await page.getByLabel("Failed deliveries").getByText("answered with status 404").waitFor();
  await fitsANarrowScreen(page);
  await press("Retry now");
  await reloadUntil("working");
  await page.getByText("Delete", { exact: true }).click();
  await press("Delete for good");
  await shows(page, "None yet");
}

async function main() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage();
  const troubles = [];
  page.setDefaultTimeout(240_000);
  page.on("pageerror", (error) => troubles.push(error));
  page.on("dialog", (dialog) => troubles.push(dialog.message()));
  page.on(
    "request",
    (request) => request.url().startsWith("http://127.0.0.1:") || troubles.push(request.url()),
  );
  try {
    await page.goto(link);
    await page.waitForURL(`${origin}/projects/default/buckets`);
    const steps = {
      fleet: [triage, investigate, searchCommits],
      empty: [firstReport, formsOfOtherSitesAreRefused, pagesNeedAToken],
      notifications: [notifications],
    };
    for (const step of steps[flow]) await step(page);
    assert.deepEqual(troubles, []);
  } catch (error) {
    console.error(page.url(), await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

void main();
