// A new user sends a first report and adds a notification. Forms from other sites are rejected.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");
const { MARKUP, follow, go, link, look, open, press, reloadUntil, shows } = require("./browser.cjs");

async function firstReport(page) {
  await shows(page, "Your DSN");
  await look(page, "welcome");
  const command = await page.getByText("curl -H").textContent();
  const input = `Traceback (most recent call last):\n  File "<b>.py", line 1, in pay\nKeyError: ${MARKUP}\n`;
  execFileSync("sh", ["-c", command.replace("@crash.txt", "@- --silent --fail")], { input });
  await go(page, () => open(page, "KeyError"));
  await shows(page, MARKUP);
  assert.equal(await page.locator("main img").count(), 0);
}

/** A form on another port of the same host still sends the cookie, so only the console's check stops it. */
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
  await page.locator("#token").fill(link.hash.split("token=")[1]);
  await go(page, () => page.keyboard.press("Enter"));
  assert.equal(page.url(), bucket);
}

/** The webhook receiver accepts the test message, rejects the first delivery, and accepts the rest. */
async function notifications(page) {
  await go(page, () => page.keyboard.press("5"));
  await follow(page, "Notifications");
  await shows(page, "None yet");
  await page.locator("[name=format]").selectOption("Signed webhook");
  await page.locator("[name=description]").fill(MARKUP);
  await page.locator("[name=to]").fill("no address");
  await page.getByLabel("Spikes").uncheck();
  await press(page, "Add");
  await shows(page, "The URL: must be an http");
  await page.locator("[name=to]").fill(`http://${link.searchParams.get("receiver")}/sesame`);
  await press(page, "Add");
  await shows(page, "whsec_");
  await shows(page, "Sends new, regression, verdict");
  await shows(page, MARKUP);
  await press(page, "Test");
  await shows(page, "The test succeeded");
  assert.doesNotMatch(await page.content(), /sesame|whsec_/);

  await go(page, () => page.keyboard.press("1"));
  await firstReport(page);
  await go(page, () => page.keyboard.press("5"));
  await follow(page, "Notifications");
  await reloadUntil(page, "Retry now");
  await page.getByLabel("Failed deliveries").getByText("answered with status 404").waitFor();
  await look(page, "notifications");
  await press(page, "Retry now");
  await reloadUntil(page, /^working$/);
  await page.getByText("Delete", { exact: true }).click();
  await press(page, "Delete permanently");
  await shows(page, "None yet");
}

module.exports = {
  empty: [firstReport, formsOfOtherSitesAreRefused, pagesNeedAToken],
  notifications: [notifications],
};
