// A user triages the demo's example buckets, investigates one of them, and searches commits.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { MARKUP, decide, go, look, open, rows, shows } = require("./browser.cjs");

async function triage(page) {
  assert.equal(await rows(page).count(), 12);
  await look(page, "buckets");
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
  await decide(page, "Resolve", { versions: "4.19.0 4.1.9" });
  await shows(page, "4.19.0, 4.1.9");

  await go(page, () => page.keyboard.press("1"));
  assert.equal(await rows(page).count(), 11);
  for (const text of ["RangeError", "SyntaxError"])
    await rows(page).filter({ hasText: text }).locator("input").check();
  await go(page, () => page.getByRole("button", { name: "Merge the selected" }).click());
  await page.locator("[name=variant]").last().check();
  await go(page, () => page.locator("[value=split]").click());
  await go(page, () => page.keyboard.press("1"));
  assert.equal(await rows(page).count(), 11);
}

async function investigate(page) {
  await go(page, () => open(page, "print_account"));
  await shows(page, "const char *label = account->title");
  await look(page, "native-bucket");
  await decide(page, "Investigate", { good: "v1.0" });
  await shows(page, "running");
  await shows(page, "Commit 7101fcbcef introduced the bug");
  await look(page, "native-investigation");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("Download the reproducer").click(),
  ]);
  assert.match(execFileSync("tar", ["-xOf", await download.path()], { encoding: "utf8" }), /deposit/);

  await go(page, () => page.getByText("Label lines").click());
  const top = () => page.locator(".ranking li code").first().textContent();
  const first = await top();
  await look(page, "session");
  await go(page, () => page.keyboard.press("c"));
  assert.notEqual(await top(), first);
  await go(page, () => page.keyboard.press("u"));
  assert.equal(await top(), first);
  await go(page, () => page.keyboard.press("f"));
  assert.match(await page.locator(".labels").textContent(), /faulty/);
  await go(page, () => page.locator(".labels a").click());
  assert.equal(await page.locator(".reading h2 code").textContent(), first);
  await go(page, () => page.keyboard.press("3"));
  await shows(page, "SIGSEGV in print_account");
  await look(page, "sessions");
  await go(page, () => page.keyboard.press("2"));
  await look(page, "investigations");
}

async function searchCommits(page) {
  await go(page, () => page.keyboard.press("4"));
  assert.equal((await page.request.get(`${page.url()}?program=nosuch`)).status(), 404);
  await page.locator("textarea").fill(`interest is added twice a month </textarea>${MARKUP}`);
  await go(page, () => page.getByRole("button", { name: "Find suspects" }).click());
  assert.match(await page.locator("details[open]").first().textContent(), /Add monthly interest/);
  await shows(page, "canary");
  await page.goto(page.url());
  assert.match(await page.locator("textarea").inputValue(), /^interest is added twice/);
  await shows(page, "Suspects");
  await look(page, "commits");
}

module.exports = { fleet: [triage, investigate, searchCommits] };
