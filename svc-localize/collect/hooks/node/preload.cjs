// Node loads this before any other code.
"use strict";

// The parent process of `node --test` only starts the test processes, and has no inspector.
if (!process.execArgv.includes("--test") || process.env.NODE_TEST_CONTEXT) require("./runners.cjs");
