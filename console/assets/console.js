// Keys, copying, and pages that keep themselves current. Every page works without this.

const REFRESH_MILLISECONDS = 1500;

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
const all = (selector, within = document) =>
  [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.key === "Escape") {
    for (const menu of all(".menu[open]")) {
      menu.removeAttribute("open");
      all("summary", menu)[0]?.focus();
    }
  }
  const typed = "input:not([type=checkbox]), textarea, select";
  const isTyping = event.target instanceof Element && event.target.matches(typed);
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = all("[data-key]:not(.read-only .writing *)").find((it) => it.dataset.key === event.key);
  if (target) {
    event.preventDefault();
    if (target.matches(typed)) target.focus();
    // A key that is held down must not label one line after the other.
    else if (!event.repeat || target.matches("a")) target.click();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all("[data-row]");
    const at = rows.findIndex((row) => row.matches(":focus"));
    rows[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  }
}

/** @param {MouseEvent} event */
async function onClick(event) {
  const clicked = event.target;
  if (!(clicked instanceof HTMLElement)) return;
  for (const menu of all(".menu[open]")) {
    if (!menu.contains(clicked)) menu.removeAttribute("open");
  }
  if (clicked.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  } else if (clicked.matches("[data-copy]")) {
    await navigator.clipboard.writeText(clicked.previousElementSibling?.textContent ?? "");
    clicked.textContent = "Copied";
  }
}

/** @param {Event} event */
function onChange({ target }) {
  if (target instanceof HTMLSelectElement && target.form?.matches("[data-submit-on-change]")) {
    // Another program has other versions.
    if (target.name === "program") all("[name=version]", target.form)[0]?.remove();
    target.form.requestSubmit();
  }
}

/** Readies what the server has sent. */
function prepare() {
  for (const button of all("[data-copy]")) button.hidden = !navigator.clipboard;
  for (const chosen of all(".talk .chosen")) {
    const pane = chosen.closest(".code, .ranking");
    if (pane) pane.scrollTop = chosen.offsetTop - pane.clientHeight / 3;
  }
}

/**
 * Replaces the page's content while the server marks it as live, and keeps what the reader has unfolded.
 * @param {string} shown The content as it was last sent.
 */
async function follow(shown) {
  while (all("[data-live]").length > 0) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    if (document.hidden || getSelection()?.type === "Range") continue;
    const response = await fetch(location.href).catch(() => undefined);
    if (response?.redirected) return location.reload();
    if (!response?.ok) continue;
    const [fresh] = all("main", new DOMParser().parseFromString(await response.text(), "text/html"));
    const [old] = all("main");
    if (!fresh || !old || fresh.innerHTML === shown) continue;
    shown = fresh.innerHTML;
    const unfolded = all("details[open] > summary", old).map((summary) => summary.textContent);
    const focusable = "a, button, summary";
    const focused = all(focusable, old).findIndex((element) => element.matches(":focus"));
    for (const summary of all("details > summary", fresh)) {
      if (unfolded.includes(summary.textContent)) summary.parentElement?.setAttribute("open", "");
    }
    old.replaceWith(fresh);
    prepare();
    all(focusable, fresh)[focused]?.focus({ preventScroll: true });
  }
}

/** A link may hold a token after its #, which is never sent to a server or a log. */
function signIn() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const [field] = all("#token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  if (field instanceof HTMLInputElement) {
    field.value = token;
    field.form?.requestSubmit();
  }
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
document.addEventListener("change", onChange);
void follow(all("main")[0]?.innerHTML ?? "");
prepare();
signIn();
