// One of a model's threads. It works as a classic script and as a module, in a browser and in Node.
(async () => {
  const builtIn = "node:worker_threads";
  const port = "self" in globalThis ? self : (await import(/* webpackIgnore: true */ /* @vite-ignore */ builtIn)).parentPort;
  port.onmessage = (/** @type {MessageEvent} */ { data: { module, memory, start, argument, stack } }) => {
    const unused = () => 0;
    const env = { memory, milliseconds: () => performance.now(), cores: unused, identity: unused, start: unused };
    /** @type {Record<string, any>} */
    const exports = new WebAssembly.Instance(module, { env }).exports;
    exports.__stack_pointer.value = stack;
    port.postMessage("ready");
    exports.work(start, argument);
  };
})();
