// A team sets up its project and works on a bug, using only the console. The sign-in link's query string has
// the address of the ingest service and the path of the repository.
const assert = require("node:assert/strict");
const {
  MARKUP,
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
} = require("./browser.cjs");

const EVENT_ID = "0123456789abcdef0123456789abcdef";
const BUCKETS = `${link.origin}/projects/default/buckets`;

const frame = (file, name, lineno, more) => ({
  abs_path: file,
  function: name,
  lineno,
  in_app: !file.includes("site-packages"),
  ...more,
});

/** Returns the event that Sentry's Python SDK would send for the bug in the test repository. */
function event(environment, user, more) {
  const now = Date.now() / 1000;
  const division = frame("/srv/shop/cart.py", "unit_price", 2, {
    pre_context: ["def unit_price(total, count):"],
    context_line: "    return total / count",
    post_context: ["", ""],
    vars: { total: "10", count: "0" },
  });
  const call = frame("/srv/shop/views.py", "checkout", 6, {
    context_line: '        return unit_price(order["total"], order["count"])',
    vars: { order: { total: "10", count: "0", note: `'${MARKUP}'` } },
  });
  const web = ["wsgi_app", "full_dispatch_request", "dispatch_request"].map((name, at) =>
    frame("/venv/lib/python3.12/site-packages/flask/app.py", name, 900 + at),
  );
  const raise = frame("/srv/shop/views.py", "checkout", 8, {
    context_line: '        raise RuntimeError("checkout failed") from error',
    vars: call.vars,
  });
  return {
    platform: "python",
    release: "shop@1.1",
    timestamp: now,
    environment,
    user: { id: user },
    transaction: "/checkout",
    tags: { plan: user === "ann" ? "gold card" : "free" },
    logentry: {
      message: "Payment failed for order %s",
      params: [4711],
      formatted: "Payment failed for order 4711",
    },
    request: {
      method: "POST",
      url: "https://shop.example/checkout",
      query_string: "coupon=spring",
      data: { items: [] },
      headers: { Accept: "*/*" },
    },
    extra: { basket: { items: [], currency: "EUR" } },
    breadcrumbs: [
      { timestamp: now - 95, category: "auth", message: "signed in" },
      { timestamp: now - 2.5, category: "cart", message: "removed the last item" },
      { timestamp: now - 0.25, level: "warning", category: "cart", message: "the cart is empty" },
    ],
    exception: {
      values: [
        { type: "ZeroDivisionError", value: "division by zero", stacktrace: { frames: [call, division] } },
        { type: "RuntimeError", value: "checkout failed", stacktrace: { frames: [...web, raise] } },
      ],
    },
    ...more,
  };
}

async function makeADsnAndReport(page) {
  await press(page, "Create a DSN");
  const key = new URL(await page.locator(".copyable pre").first().textContent()).username;
  await shows(page, `http://${link.searchParams.get("ingest")}/api/default/report`);
  await look(page, "tokens");
  await page.reload();
  await shows(page, "a secret is shown only once");
  assert.equal(await page.getByLabel("Tokens").locator(".entry").count(), 1);

  const timeout = {
    values: [
      { type: "TimeoutError", value: "too slow", stacktrace: { frames: [frame("/srv/mail.py", "send", 3)] } },
    ],
  };
  const events = [
    event("production", "ann", { event_id: EVENT_ID }),
    ...["bob", "bob", "cem"].map((user) => event("production", user)),
    event("staging", "dev"),
    ...["dev", "dev"].map((user) => event("staging", user, { release: "mailer@7", exception: timeout })),
  ];
  for (const body of events) {
    const address = `http://${link.searchParams.get("ingest")}/api/1/store/?sentry_key=${key}`;
    assert.equal((await fetch(address, { method: "POST", body: JSON.stringify(body) })).status, 200);
  }
  await page.goto(BUCKETS);
  await reloadUntil(page, "7 hits in 14 days");
}

async function numbersFollowTheFilter(page) {
  const numbers = async () => (await page.locator("tbody td.right:not(.muted)").allTextContents()).join(" ");
  const choose = (name, label) => go(page, () => page.locator(`select[name=${name}]`).selectOption(label));
  assert.equal(await numbers(), "5 4 2 1");
  await choose("environment", "staging");
  assert.equal(await numbers(), "2 1 1 1");
  await shows(page, "3 hits in 14 days");
  await choose("environment", "production");
  await choose("days", "In 24 h");
  await shows(page, "4 hits in 24 hours");
  await go(page, () => open(page, "unit_price"));
  assert.deepEqual(await page.locator(".large").allTextContents(), ["4", "3"]);
  await choose("environment", "staging");
  assert.deepEqual(await page.locator(".large").allTextContents(), ["1", "1"]);
  for (const [words, count] of [
    ['"plan=gold card"', 1],
    ["plan=free", 2],
    ["user:cem", 1],
    ["user:dev", 2],
    ["user:nobody", 0],
    [EVENT_ID, 1],
  ]) {
    await page.goto(`${BUCKETS}?q=${encodeURIComponent(words)}`);
    assert.equal(await rows(page).count(), count, words);
  }
}

async function readTheReport(page) {
  await go(page, () => open(page, "unit_price"));
  await follow(page, "See the whole report");
  assert.deepEqual(await page.locator(".messages dd").allTextContents(), [
    "Payment failed for order 4711",
    "RuntimeError: checkout failed",
    "ZeroDivisionError: division by zero",
  ]);
  assert.equal(await page.locator(".frames .values").first().innerText(), "count\n0\ntotal\n10");
  for (const text of [
    "return total / count",
    "3 library frames",
    "spring",
    "−2.50 s",
    "the cart is empty",
    "EUR",
  ])
    await shows(page, text);
  assert.equal(await page.getByText("full_dispatch_request").isVisible(), false);
  assert.equal(await page.locator("main img").count(), 0);
  await look(page, "report");
  const place = Number((await page.getByLabel("Reports").innerText()).match(/(\d) of 5/)[1]);
  const [key, next] = place === 5 ? ["[", 4] : ["]", place + 1];
  await go(page, () => page.keyboard.press(key));
  await shows(page, `${next} of 5`);
}

async function connectTheRepository(page) {
  await go(page, () => page.locator(".crumbs a").click());
  await shows(page, "has no repository yet");
  await look(page, "bucket-without-repository");
  await follow(page, "Connect a repository");
  await fill(page, { repository: link.searchParams.get("repository") });
  await press(page, "Connect");
  for (const version of ["1.0", "1.1"]) {
    await fill(page, { version, commit: `v${version}`, ring: "production" });
    await press(page, "Register");
  }
  assert.equal(await rows(page).count(), 2);
  await look(page, "builds");
  await follow(page, "All programs");
  await shows(page, "no repository");
  await look(page, "programs");
}

async function readTheInvestigation(page) {
  await go(page, () => page.keyboard.press("2"));
  await reloadUntil(page, "unit_price");
  await go(page, () => open(page, "unit_price"));
  for (const text of ["introduced the bug", "the same failure", "def test_"]) await shows(page, text);
  assert.match(await page.locator(".trials .chosen").textContent(), /Drop a needless check.*fails/);
  assert.match(await page.locator(".trials").textContent(), /passes/);
  await look(page, "investigation");
}

async function labelTogether(page, colleague) {
  const [watcher, other] = [await colleague(), await colleague()];
  const verdictsLine = watcher.locator(".card", { hasText: "The line" }).locator(".file").first();
  await watcher.goto(page.url());
  const first = await verdictsLine.textContent();
  await follow(page, "Label lines");
  await other.goto(page.url());
  await go(page, () => page.keyboard.press("c"));
  await shows(other, "by somebody else");
  await verdictsLine.filter({ hasNotText: first }).waitFor();

  await go(other, () => other.keyboard.press("j"));
  await go(other, () => other.keyboard.press("f"));
  await page.locator(".labels").getByText("faulty").waitFor();
  await go(page, () => page.keyboard.press("u"));
  assert.deepEqual(await page.locator(".labels .badge").allTextContents(), ["faulty"]);
  await go(other, () => other.keyboard.press("u"));
  await verdictsLine.filter({ hasText: first }).waitFor();

  await watcher.context().setOffline(true);
  await watcher.getByText("The server does not answer").waitFor();
  await watcher.context().setOffline(false);
  await watcher.getByText("The server does not answer").waitFor({ state: "hidden" });
  await page.goto(watcher.url());
  for (const it of [watcher, other]) await it.close();
}

async function runItAgain(page) {
  const earlier = page.url();
  await page.getByText("Run it again").click();
  const source = "from shop.cart import unit_price\n\nunit_price(3, 0)\n";
  await fill(page, { good: "v1.0", command: "python3 check.py", path: "check.py", source });
  // The page refreshes itself meanwhile, and must not lose the text that was typed.
  await page.waitForResponse(earlier);
  await press(page, "Run again");
  assert.notEqual(page.url(), earlier);
  await shows(page, /introduced the bug|made the test fail/);
  assert.equal(await page.locator("[name=source]").inputValue(), source);
}

async function takeTheBug(page) {
  await go(page, () => page.locator(".crumbs a").click());
  await shows(page, "@shop/payments");
  await press(page, "Assign");
  await shows(page, "Assigned to");
  await fill(page, { text: `Rolled back. ${MARKUP}`, author: "The night shift" });
  await press(page, "Add the comment");
  await shows(page, `Rolled back. ${MARKUP}`);
  await look(page, "bucket");
  await page.goto(`${BUCKETS}?q=owner:@shop/payments`);
  assert.equal(await rows(page).count(), 1);
}

async function changeTheSettings(page, colleague) {
  await go(page, () => page.keyboard.press("5"));
  await follow(page, "Grouping rules");
  await fill(page, { text: "[[frames]]\nrole = 'trusty'" });
  await press(page, "Save");
  await page.getByRole("alert").getByText("line 2").waitFor();
  await fill(page, {
    text: `${(await page.locator("textarea").inputValue()).replace("trusty", "trusted")}\nfunctions = ['cart.unit_price']`,
  });
  await press(page, "Try on past reports");
  await shows(page, "1 of 2 buckets would change");
  await look(page, "grouping");
  await press(page, "Save");
  await shows(page, "Last saved");

  await follow(page, /^Project$/);
  await fill(page, { watched: "production" });
  await press(page, "Save");
  assert.equal(await page.locator("[name=watched]").inputValue(), "production");
  await look(page, "project");

  await follow(page, "DSNs and tokens");
  await page.locator("[name=kind]").selectOption("read");
  await press(page, "Create it");
  const reader = await colleague(
    `${link.origin}/sign-in#token=${await page.locator(".copyable pre").textContent()}`,
  );
  assert.equal(await reader.locator("main input[type=checkbox]:visible").count(), 0);
  await reader.goto(page.url());
  await shows(reader, "Only an administrator");
  await page.locator(".entry").last().getByText("Revoke", { exact: true }).click();
  await press(page, "Revoke permanently");
  await reader.reload();
  await reader.locator("#token").waitFor();
}

/** The commitsearch service is down. Only the pages that need that service show an error. */
async function workWithoutCommitSearch(page) {
  await go(page, () => open(page, "ZeroDivisionError"));
  await shows(page, "return unit_price(order");
  await fill(page, { text: "Commit search is down." });
  await press(page, "Add the comment");
  await shows(page, "Commit search is down.");
  await follow(page, "See the evidence");
  await shows(page, "Drop a needless check");
  await go(page, () => page.keyboard.press("4"));
  await shows(page, "A service does not answer");
  await look(page, "service-down");
}

module.exports = {
  "on-call": [
    makeADsnAndReport,
    numbersFollowTheFilter,
    readTheReport,
    connectTheRepository,
    readTheInvestigation,
    labelTogether,
    runItAgain,
    takeTheBug,
    changeTheSettings,
  ],
  degraded: [workWithoutCommitSearch],
};
