// ES modules, which Python has rewritten as functions. As in a browser, a module and all that it
// imports are first linked, and then run, each after its imports.
"use strict";

(() => {
  const modules = new Map();

  const define = (object, name, get) =>
    Object.defineProperty(object, name, { get, enumerable: true, configurable: true });

  class Module {
    exports = Object.create(null);
    imported = Object.create(null);
    #requests;
    #permission = Promise.withResolvers();
    #done;
    #evaluation;
    #waitingFor;

    /** Runs `body` as far as its call of `declare`, which hoists its functions. */
    constructor(url, body) {
      this.meta = { url };
      this.#done = body(this);
    }

    declare(getters, requests) {
      for (const [name, get] of Object.entries(getters)) define(this.exports, name, get);
      this.#requests = requests;
      return this.#permission.promise;
    }

    async importLater(specifier) {
      return this.#find(specifier).run();
    }

    /** Resolves to the module's exports. */
    async run() {
      const linked = new Set();
      this.#link(linked);
      for (const module of linked) module.#forwardAll(module, new Set());
      for (const module of linked) module.#checkNames();
      await this.#evaluate();
      return this.exports;
    }

    #find(specifier) {
      const { url, name, code } = nnconv.call("module", `${specifier}`, this.meta.url);
      if (!modules.has(url)) modules.set(url, new Module(url, nnconv.evaluate(name, code)));
      return modules.get(url);
    }

    #link(linked) {
      if (this.#evaluation || linked.has(this)) return;
      linked.add(this);
      for (const request of this.#requests) {
        const { exports } = (request.module = this.#find(request.specifier));
        for (const [name, as] of request.names.filter(([, as]) => as !== "*")) {
          const get = () => (name === "*" ? exports : exports[name]);
          define(request.forwards ? this.exports : this.imported, as, get);
        }
        request.module.#link(linked);
      }
    }

    /** Gives `target` the names that this module passes on with `export *`. */
    #forwardAll(target, seen) {
      for (const { module, names } of this.#requests) {
        if (names[0]?.[1] !== "*" || seen.has(module)) continue;
        for (const name of Object.keys(module.exports)) {
          if (name === "default" || name in target.exports) continue;
          define(target.exports, name, () => module.exports[name]);
        }
        module.#forwardAll(target, seen.add(module));
      }
    }

    #checkNames() {
      for (const { specifier, module, names } of this.#requests) {
        const absent = names.find(([name]) => name !== "*" && !(name in module.exports));
        if (absent) throw new SyntaxError(`"${specifier}" does not export "${absent[0]}"`);
      }
    }

    #evaluate() {
      return (this.#evaluation ??= Promise.resolve().then(async () => {
        for (const { module } of this.#requests) {
          if (module.#waitsFor(this)) continue; // a cycle
          await (this.#waitingFor = module).#evaluate();
        }
        this.#waitingFor = undefined;
        this.#permission.resolve();
        await this.#done;
      }));
    }

    #waitsFor(other) {
      return this === other || !!this.#waitingFor?.#waitsFor(other);
    }
  }

  /** Runs a module that nothing can import, and resolves to its exports. */
  nnconv.runUnlisted = (url, body) => new Module(url, body).run();

  nnconv.runModule = (url, body) =>
    nnconv.report(async () => {
      modules.set(url, new Module(url, body));
      nnconv.exports = await modules.get(url).run();
    });
})();
