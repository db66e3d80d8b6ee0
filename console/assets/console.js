// Keyboard shortcuts, copy buttons and live updates. Every page also works without this script.

const REFRESH_MILLISECONDS = 1000;
const FETCH_TIMEOUT_MILLISECONDS = 10_000;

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
  if (target instanceof HTMLSelectElement && target.form && target.closest("[data-submit-on-change]")) {
    // The selected version does not apply to another program.
    if (target.name === "program") all("[name=version]", target.form)[0]?.remove();
    target.form.submit();
  }
}

/**
 * Shows the copy buttons in content from the server, if the clipboard is available.
 * @param {ParentNode} content
 */
function prepare(content) {
  for (const button of all("[data-copy]", content)) button.hidden = !navigator.clipboard;
}

function scrollToChosen() {
  for (const chosen of all(".talk .chosen")) {
    const pane = chosen.closest(".code, .ranking");
    if (pane) pane.scrollTop = chosen.offsetTop - pane.clientHeight / 3;
  }
}

/**
 * Updates only the nodes that differ, so that a click, the focus, typed text and expanded sections survive.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName) {
    old.replaceWith(fresh);
    return;
  }
  if (old.matches("[data-keep]") && fresh.matches("[data-keep]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  for (const surplus of olds.slice(freshes.length)) surplus.remove();
  for (const [at, child] of freshes.entries()) {
    const counterpart = olds[at];
    if (counterpart) patch(counterpart, child);
    else old.append(child);
  }
}

/** Refreshes the page while it has a `data-live` attribute, whose value may be the URL to fetch. */
async function refreshWhileLive() {
  for (let [live] = all("[data-live]"); live; [live] = all("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    if (document.hidden || getSelection()?.type === "Range") continue;
    const signal = AbortSignal.timeout(FETCH_TIMEOUT_MILLISECONDS);
    const response = await fetch(live.dataset.live || location.href, { signal }).catch(() => undefined);
    if (response?.redirected || response?.status === 404) return location.reload();
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const [fresh] = all("main", new DOMParser().parseFromString(text, "text/html"));
    const [old] = all("main");
    for (const notice of all("#offline")) notice.hidden = Boolean(fresh);
    if (!fresh || !old) continue;
    prepare(fresh);
    // A page that is no longer live has different content, so it is replaced and not patched.
    if (all("[data-live]", fresh).length > 0) patch(old, fresh);
    else old.replaceWith(fresh);
  }
}

/** Signs in with the token in the URL's fragment, which browsers never send to a server or a log. */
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
void refreshWhileLive();
prepare(document);
scrollToChosen();
signIn();
