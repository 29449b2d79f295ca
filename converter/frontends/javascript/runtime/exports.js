// Builds the model of a module that only defines it, as a function or as a class.
"use strict";

(() => {
  const { call } = nnconv;

  const isClass = (value) => /^class\b/.test(value);
  const isModel = (value) => ["load", "build"].some((name) => value.prototype?.[name]);

  /** The parameters that come before any with a default, which is what `length` counts. */
  function requiredParameters(callable) {
    const list = isClass(callable) ? /\bconstructor\s*\(([^)]*)/ : /\(([^)]*)/;
    const text = `${callable}`.replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, "");
    const listed = list.exec(text)?.[1].split(",") ?? [];
    return listed.slice(0, callable.length).map((name) => name.trim());
  }

  async function argument(callee, index, name) {
    if (/^(ml)?context$/i.test(name)) return navigator.ml.createContext();
    if (/options$|^{/i.test(name)) return {};
    if (name === "deviceType") return "cpu";
    let value;
    for (const { url, code } of call("pageExpressions", callee, index, name)) {
      try {
        value ||= (await nnconv.runUnlisted(url, nnconv.evaluate("nnconv:page", code))).default;
      } catch {
        nnconv.takeLastError(); // it needs the page's controls
      }
    }
    call("noteArgument", name, JSON.stringify(value));
    return value;
  }

  async function argumentsOf(callee, callable) {
    const values = [];
    for (const [index, name] of requiredParameters(callable).entries()) {
      values.push(await argument(callee, index, name));
    }
    return values;
  }

  async function buildModel(Model) {
    const model = new Model(...(await argumentsOf(Model.name, Model)));
    const invoke = async (name) => model[name](...(await argumentsOf(name, model[name])));
    if (!model.load) return invoke("build");
    const graphs = call("graphCount");
    const outputs = await invoke("load");
    if (call("graphCount") === graphs) await model.build?.(outputs);
  }

  nnconv.callExport = () =>
    nnconv.report(async () => {
      const { exports } = nnconv;
      const offered = "default" in exports ? [exports.default] : Object.values(exports);
      const callables = [...new Set(offered)].filter((each) => typeof each === "function");
      const models = callables.filter(isModel);
      for (const model of models) await buildModel(model);
      if (!models.length && callables.length === 1 && !isClass(callables[0])) {
        await callables[0](await navigator.ml.createContext());
      }
    });
})();
