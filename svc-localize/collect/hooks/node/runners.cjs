// Tracks the tests of node:test, Jest, Vitest, Mocha and tape.
//
// None of these runners accepts a listener from outside, so each is hooked through an object that it creates.
"use strict";

const { createHook } = require("node:async_hooks");
const { EventEmitter } = require("node:events");
const Module = require("node:module");
const journal = require("./journal.cjs");

/**
 * Patches a method so that `listener` runs before each call.
 * @param {any} owner
 * @param {string} method
 * @param {(self: any, ...given: any[]) => void} listener
 */
function before(owner, method, listener) {
  const original = owner[method];
  /** @param {any[]} given */
  owner[method] = function (...given) {
    listener(this, ...given);
    return original?.apply(this, given);
  };
}

/**
 * The names of a test and of the groups around it.
 * @param {any} test
 * @param {(test: any) => any} outer
 * @returns {string}
 */
function fullName(test, outer) {
  const group = outer(test);
  return group && outer(group) ? `${fullName(group, outer)} > ${test.name}` : test.name;
}

/**
 * @param {boolean} hasFailed
 * @param {boolean} isSkipped
 */
function outcome(hasFailed, isSkipped) {
  return isSkipped ? "skipped" : hasFailed ? "failed" : "passed";
}

function followMochaAndTape() {
  before(EventEmitter.prototype, "emit", (self, event, subject) => {
    if (event === "test" && typeof subject?.fullTitle === "function") {
      journal.start(self, subject.fullTitle());
      if (journal.hasCrashed(subject.fullTitle())) subject.pending = true;
    } else if (event === "test end" && typeof subject?.fullTitle === "function") {
      journal.end(
        self,
        outcome(subject.state === "failed", subject.state !== "failed" && subject.isPending()),
      );
    } else if ((event === "fail" && subject?.type === "hook") || event === "retry") {
      journal.end(self, event === "fail" ? "failed" : "skipped");
    } else if (event === "prerun" && "_progeny" in self) {
      journal.start(self, self.name);
      if (journal.hasCrashed(self.name)) self._cb = () => self.end();
    } else if (event === "end" && "_progeny" in self) {
      journal.end(self, outcome(!self._ok, Boolean(self._skip)));
    }
  });
}

/** The tests of node:test are async resources, so the first such resource reveals their class. */
function followNodeTest() {
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type !== "Test" || resource.constructor.name !== "Test") return;
      hook.disable();
      before(resource.constructor.prototype, "run", (test) => {
        if (test.constructor !== resource.constructor || !test.parent) return;
        const name = fullName(test, (it) => it.parent);
        journal.start(test, name);
        if (journal.hasCrashed(name)) test.fn = () => {};
      });
      before(resource.constructor.prototype, "postRun", (test) => {
        journal.end(test, outcome(!test.passed, test.skipped || test.isTodo));
      });
    },
  }).enable();
}

/** Jest notifies its environment of each test. A project's own environment is a subclass of one of Jest's. */
function followJest() {
  const patched = new WeakSet();
  before(Module.prototype, "_compile", (module, _text, file) => {
    if (!/environment/i.test(file)) return;
    // The module's exports are known only once it has run.
    let isLoaded = false;
    Object.defineProperty(module, "loaded", {
      get: () => isLoaded,
      set(value) {
        isLoaded = value;
        const prototype = (module.exports?.default ?? module.exports)?.prototype;
        if (typeof prototype?.getVmContext !== "function" || patched.has(prototype)) return;
        patched.add(prototype);
        before(prototype, "handleTestEvent", (_, { name, test }) => {
          if (name === "test_start") {
            const title = fullName(test, (it) => it.parent);
            journal.start(test, title);
            if (journal.hasCrashed(title)) test.mode = "skip";
          } else if (["test_done", "test_skip", "test_todo"].includes(name)) {
            journal.end(test, outcome(test.errors.length > 0, name !== "test_done"));
          }
        });
      },
    });
  });
}

/** A Vitest worker defines a global object that holds the running test. */
function followVitest() {
  before(Object, "defineProperty", (_, _target, key, descriptor) => {
    if (key !== "__vitest_worker__") return;
    /** @type {any} */
    let current;
    Reflect.defineProperty(descriptor.value, "current", {
      configurable: true,
      get: () => current,
      set(task) {
        if (current?.type === "test" && task !== current) {
          journal.end(
            current,
            outcome(current.result?.state === "fail", !["fail", "pass"].includes(current.result?.state)),
          );
        }
        current = task;
        if (task?.type === "test")
          journal.start(
            task,
            fullName(task, (it) => (it === it.file ? undefined : (it.suite ?? it.file))),
          );
      },
    });
  });
}

followMochaAndTape();
followNodeTest();
followJest();
if (process.env.VITEST) followVitest();
