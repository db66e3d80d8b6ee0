// Reports several kinds of failure with Sentry's SDK. Usage: node sentry_client.cjs DSN
const Sentry = require("@sentry/node");

Sentry.init({
  dsn: process.argv[2],
  release: "@shop/web@3.1.0",
  // Disable the Context integration, because it tries to detect a cloud provider.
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

// The large attachment makes the SDK compress the envelope. The truncated emoji is not valid Unicode.
Sentry.withScope((scope) => {
  scope.addAttachment({ filename: "page.html", data: "<p>".repeat(20000) });
  Sentry.captureMessage(`the cache is cold ${"😀".slice(0, 1)}`);
});
setImmediate(render);
