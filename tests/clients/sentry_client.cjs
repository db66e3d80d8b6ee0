// Fails in several ways under Sentry's SDK. Usage: node sentry_client.cjs DSN
const Sentry = require("@sentry/node");

Sentry.init({
  dsn: process.argv[2],
  release: "@shop/web@3.1.0",
  // The integration for contexts looks for signs of a cloud.
  integrations: (all) => all.filter(({ name }) => name !== "Context"),
});
Sentry.setUser({ id: 7 });

function readTitle(page) {
  return page.head.title;
}

function render() {
  try {
    readTitle({});
  } catch (cause) {
    throw new Error("cannot render", { cause });
  }
}

// An attachment of this size makes the SDK compress the envelope, and a cut emoji is no valid Unicode.
Sentry.withScope((scope) => {
  scope.addAttachment({ filename: "page.html", data: "<p>".repeat(20000) });
  Sentry.captureMessage(`the cache is cold ${"😀".slice(0, 1)}`);
});
setImmediate(render);
