// Helpers that the test flows use to operate a page, and checks that apply to every page.
const assert = require("node:assert/strict");
const path = require("node:path");

const link = new URL(process.argv[3]);
const MARKUP = `<img src=x onerror=alert(1)>"'&amp;`;
const PATIENCE_MILLISECONDS = 240_000;
const WIDE = { width: 1280, height: 800 };

const shows = (page, text) => page.locator("main").getByText(text).locator("visible=true").first().waitFor();
const rows = (page) => page.locator("tbody tr");
const open = (page, text) => page.locator("td a", { hasText: text }).first().click();

/** Performs an action that loads another page, and waits until that page has loaded. */
async function go(page, action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}

async function decide(page, title, fields = {}) {
  const menu = page.locator(".menu", { has: page.locator("summary", { hasText: title }) });
  await menu.locator("summary").click();
  for (const [name, value] of Object.entries(fields)) await menu.locator(`[name=${name}]`).fill(value);
  await go(page, () => menu.locator("button").click());
}

const press = (page, name) => go(page, () => page.getByRole("button", { name, exact: true }).first().click());
const follow = (page, name) => go(page, () => page.getByRole("link", { name }).first().click());

async function fill(within, fields) {
  for (const [name, value] of Object.entries(fields))
    await within.locator(`[name=${name}]`).first().fill(value);
}

/** Reloads the page until it shows the text. Use this for background work if the page has no live updates. */
async function reloadUntil(page, text) {
  const deadline = Date.now() + PATIENCE_MILLISECONDS;
  while ((await page.locator("main").getByText(text).count()) === 0) {
    assert(Date.now() < deadline, `${page.url()} never showed ${text}`);
    await page.waitForTimeout(200);
    await page.goto(page.url());
  }
}

/** Checks that a page fits narrow screens. Also saves screenshots if SCREENSHOTS names a directory. */
async function look(page, name) {
  const save = (kind) =>
    process.env.SCREENSHOTS &&
    page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${kind}.png`), fullPage: true });
  for (const width of [720, 360]) {
    await page.setViewportSize({ width, height: 700 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, page.url());
  }
  await save("phone");
  await page.setViewportSize(WIDE);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await save(colorScheme);
  }
}

/** Opens the console and signs in, in a separate browser context with its own cookies. */
async function signIn(browser, troubles, address = link.href) {
  const page = await browser.newPage({ viewport: WIDE });
  page.setDefaultTimeout(PATIENCE_MILLISECONDS);
  page.on("pageerror", (error) => troubles.push(error));
  page.on("dialog", (dialog) => troubles.push(dialog.message()));
  page.on(
    "request",
    (request) => request.url().startsWith("http://127.0.0.1:") || troubles.push(request.url()),
  );
  await page.goto(address);
  await page.waitForURL(`${link.origin}/projects/default/buckets`);
  return page;
}

module.exports = {
  MARKUP,
  decide,
  fill,
  follow,
  go,
  link,
  look,
  open,
  press,
  reloadUntil,
  rows,
  shows,
  signIn,
};
