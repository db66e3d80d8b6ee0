// Waits for a test's background work. That work may still fail, so a test passes only after it has finished.

const timers = require("node:timers");

/** The limit on fired timers, since each timer may start another forever. */
const MAX_TIMERS = 20;
/** Resources that only wait for external events, such as a listening server. */
const IDLE = /^(Pipe|TCP|TTY|UDP|Signal|FSEvent|StatWatcher|MessagePort)/;

const { setTimeout, setImmediate, clearTimeout } = timers;
/** @type {Map<any, { due: number, fire: () => void }>} */
const pending = new Map();

for (const name of /** @type {const} */ (["setTimeout", "setInterval"])) {
  /** @type {Function} */
  const set = timers[name];
  const noting = (
    /** @type {Function} */ callback,
    /** @type {number} */ delay,
    /** @type {unknown[]} */ ...rest
  ) => {
    const timer = set(callback, delay, ...rest);
    pending.set(timer, {
      due: performance.now() + Number(delay ?? 0),
      fire: () => callback.apply(timer, rest),
    });
    return timer;
  };
  // `util.promisify` looks for a property of the original.
  Object.setPrototypeOf(noting, set);
  for (const holder of [globalThis, timers]) Object.assign(holder, { [name]: noting });
}

/** Counts Node's pending operations. */
function busyCount() {
  return process.getActiveResourcesInfo().filter((kind) => !IDLE.test(kind)).length;
}

/**
 * Waits for pending operations, and then fires the timers immediately.
 * @param {number} before The busy count before the test.
 * @param {number} milliseconds
 * @returns {Promise<boolean>} Whether all work has finished.
 */
async function settle(before, milliseconds) {
  const end = performance.now() + milliseconds;
  for (let fired = 0; ; ) {
    // An unhandled rejection is reported only on the next turn of the event loop.
    await new Promise((resolve) => setImmediate(resolve));
    const left = [...pending].filter(([timer]) => !timer._destroyed).sort((a, b) => a[1].due - b[1].due);
    const isBusy = busyCount() > before + left.filter(([timer]) => timer.hasRef()).length;
    if (isBusy && performance.now() < end) {
      await new Promise((resolve) => setTimeout(() => setImmediate(resolve), 1));
    } else if (isBusy || left.length === 0 || fired++ === MAX_TIMERS) {
      return !isBusy;
    } else {
      clearTimeout(left[0][0]);
      left[0][1].fire();
    }
  }
}

/** Stops a test's timers from firing during the next test. */
function cancelTimers() {
  for (const timer of pending.keys()) clearTimeout(timer);
  pending.clear();
}

module.exports = { busyCount, settle, cancelTimers, setTimeout };
