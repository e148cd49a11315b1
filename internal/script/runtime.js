// The globals of a script: tools, console and timers. Go calls __runtime, and implements __call
// and the other functions with that prefix.
const __runtime = (() => {
  const waiting = new Map(); // by id: the callback of a pending call or timer
  const queue = []; // calls beyond the window, oldest first
  let lastID = 0;
  let queued = 0;
  let freeSlots = 0;
  let calls = 0;
  let returned; // once main has returned: its value as JSON

  const json = (value) =>
    JSON.stringify(value, (_, v) =>
      v instanceof Map ? Object.fromEntries(v)
      : v instanceof Set ? [...v]
      : typeof v === "bigint" || v instanceof Error || v instanceof RegExp ? String(v)
      : typeof v === "string" ? v.toWellFormed()
      : v);

  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? json(value) : String(value);
    } catch {
      return "[circular]";
    }
  };

  const fail = (thrown) =>
    __fail(thrown instanceof Error ? String(thrown) : `Uncaught ${show(thrown)}`, String(thrown?.stack ?? ""));

  // An exception in a function that is not awaited must fail the script.
  const unhandled = new Map(); // by promise: why it was rejected
  const NativePromise = Promise;
  let watching = false; // the promise that the rejection handler creates needs no handler
  globalThis.Promise = class Promise extends NativePromise {
    #handled = false;
    constructor(executor) {
      super(executor);
      if (watching) return;
      watching = true;
      super.then(undefined, (reason) => void (this.#handled || unhandled.set(this, reason)));
      watching = false;
    }
    then(fulfilled, rejected) {
      this.#handled = true;
      unhandled.delete(this);
      return super.then(fulfilled, rejected);
    }
  };

  const dispatchQueued = () => {
    for (; freeSlots > 0 && queued < queue.length; freeSlots--) {
      __call(...queue[queued]);
      queue[queued++] = null;
    }
  };

  const tool = (name) => (args) => {
    const call = [++lastID, name, JSON.stringify(args ?? {}) ?? "null", new Error().stack];
    return new Promise((resolve) => {
      waiting.set(call[0], (outcome) => {
        calls--;
        freeSlots++;
        resolve(JSON.parse(outcome));
      });
      calls++;
      queue.push(call);
      dispatchQueued();
    });
  };

  const log = (...values) => __log(values.map(show).join(" ") + "\n");
  const assert = (condition, ...values) => void (condition || log("Assertion failed", ...values));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log, trace: log, group: log, groupEnd() {}, assert };
  globalThis.clearTimeout = (id) => void waiting.delete(id);
  globalThis.setTimeout = (callback, delay, ...args) => {
    waiting.set(++lastID, () => callback(...args));
    __sleep(lastID, Math.max(0, delay | 0));
    return lastID;
  };

  return {
    start(names, window) {
      freeSlots = window;
      const known = Object.fromEntries(Object.keys(names).map((name) => [name, tool(name)]));
      globalThis.tools = new Proxy(known, {
        get: (_, name) =>
          name in known || typeof name === "symbol" || name === "then" || name === "toJSON" ? known[name] : () => {
            throw new TypeError(`there is no tool "${name}"; the tools are ${Object.keys(known).join(", ")}`);
          },
      });
      main().then((value) => { returned = json(value) ?? ""; }).catch(fail);
    },

    settle(id, outcome) {
      const then = waiting.get(+id);
      waiting.delete(+id);
      try {
        then?.(outcome);
      } catch (thrown) {
        fail(thrown);
      }
      dispatchQueued();
    },

    // A script ends when it has returned and all its calls, awaited or not, have responses.
    idle() {
      const ended = returned !== undefined && calls === 0;
      if (!ended && waiting.size > 0) return;
      if (unhandled.size > 0) fail(unhandled.values().next().value);
      else if (ended) __done(returned);
      else __fail("the script awaits a promise that nothing will settle", "");
    },
  };
})();
