// Reads a module's syntax tree for what it loads, and for what it uses of Node that a component lacks.

import { LACKING } from "../src/guest/node/lacking.js";
import { builtinName } from "./builtins.js";
import { allNodes } from "./syntax.js";

/**
 * @typedef {object} Scan
 * @property {Set<string>} required What it loads and cannot do without.
 * @property {Set<string>} optional What it only tries to load.
 * @property {Set<string>} needs Each is a phrase that can follow "needs".
 * @property {Set<string>} late What it loads or resolves through a `require` that the bundler does not see.
 * @property {Map<string, any[]>} mentions The identifiers that refer to each name, whatever their scope.
 * @property {Set<string>} declared The names that it declares, in any scope.
 * @property {any[]} metas Each `import.meta`.
 * @property {boolean} isModule
 */

export const COMPUTED = "to load code by a name that is computed";
const MISSING_GLOBALS = { Intl: "Intl", WebAssembly: "to run WebAssembly of its own", WebSocket: "WebSocket" };
/** A package that hands one of these on as a whole is taken to use what it lacks. */
const MOSTLY_LACKING = ["child_process", "dgram", "net", "sqlite", "tls"];
/** Failing to do these is usually caught, and does not spoil the work. */
const BEST_EFFORT = /^l?ch(mod|own)/;

const isFunction = (/** @type {any} */ node) => /Function/.test(node.type);
const keyName = (/** @type {any} */ key, /** @type {boolean} */ computed) =>
  computed ? key.value : (key.name ?? key.value);

/**
 * @param {any} node
 * @returns {string | undefined}
 */
function literal(node) {
  if (node?.type === "TemplateLiteral" && node.expressions.length === 0) return node.quasis[0].value.cooked;
  return typeof node?.value === "string" ? node.value : undefined;
}

/**
 * The `try` of the same function whose `catch` would get a failure of `node`.
 * @param {any} node
 */
function guardOf(node) {
  for (let each = node; each.parent && !isFunction(each); each = each.parent) {
    if (each.parent.type === "TryStatement" && each.parent.block === each && each.parent.handler) return each.parent;
  }
  return undefined;
}

/**
 * Whether `node` only tries something out: its `try` holds little else, and its `catch` does not give up.
 * @param {any} node
 */
function isTrial(node) {
  const guard = guardOf(node);
  if (!guard || guard.block.body.length > 3) return false;
  return !guard.handler.body.body.some((/** @type {any} */ statement) => statement.type === "ThrowStatement");
}

/** @param {any} node An identifier. */
function roleOf(node) {
  const { parent } = node;
  if (parent.type === "MemberExpression") return parent.property === node && !parent.computed ? "label" : "mention";
  if (parent.key === node && !parent.computed) return "label";
  if (parent.type === "MetaProperty" || parent.imported === node || parent.exported === node) return "label";
  const isPattern = /Pattern$/.test(parent.type) ? parent.right !== node : parent.parent?.type === "ObjectPattern";
  const isImport = /^Import.*Specifier$/.test(parent.type);
  return parent.id === node || parent.params?.includes(node) || isPattern || isImport ? "declaration" : "mention";
}

/**
 * @param {any} tree An ESTree.
 * @param {string} code
 * @returns {Scan}
 */
export function scan(tree, code) {
  /** @type {Scan} */
  const found = {
    required: new Set(),
    optional: new Set(),
    needs: new Set(),
    late: new Set(),
    mentions: new Map(),
    declared: new Set(),
    metas: [],
    isModule: tree.body.some((/** @type {any} */ node) => /^(Import|Export)/.test(node.type)),
  };
  const nodes = allNodes(tree);
  /** The variables that hold what `createRequire` gave. */
  const created = new Set();
  for (const node of nodes) {
    if (node.type === "MetaProperty" && node.meta.name === "import") found.metas.push(node);
    if (node.type === "CallExpression" && isCreateRequire(node, code))
      created.add(node.parent.id?.name ?? node.parent.left?.name);
    if (node.type !== "Identifier") continue;
    const role = roleOf(node);
    if (role === "declaration") found.declared.add(node.name);
    if (role !== "mention") continue;
    if (!found.mentions.has(node.name)) found.mentions.set(node.name, []);
    found.mentions.get(node.name)?.push(node);
  }
  created.delete(undefined);
  found.isModule ||= found.metas.length > 0;
  for (const node of nodes) {
    if (node.source && node.type !== "ImportExpression") noteImport(node, found);
    else if (node.type === "ImportExpression") noteLoad(node, node.source, found, code);
    else if (node.type === "CallExpression") noteCall(node, created, found, code);
  }
  for (const [name, need] of Object.entries(MISSING_GLOBALS)) {
    const uses = (found.mentions.get(name) ?? []).filter((node) => node.parent.property?.name !== "ListFormat");
    const isChecked = uses.some((node) => node.parent.operator === "typeof");
    if (!isChecked && !found.declared.has(name) && !uses.every(isTrial)) found.needs.add(need);
  }
  // A copy of axios that was bundled into this module uses HTTP/2 only on request.
  if (code.includes("isAxiosError") && code.includes("ERR_FR_MAX_BODY_LENGTH_EXCEEDED"))
    found.needs.delete("connect of node:http2");
  return found;
}

/** @type {(call: any, code: string) => boolean} */
function isCreateRequire({ callee, arguments: args }, code) {
  if (args.length !== 1) return false;
  const name = (callee.expressions?.at(-1) ?? callee).property?.name ?? callee.name;
  if (/createRequire/i.test(name ?? "")) return true;
  // A minifier has renamed it.
  return (
    args[0].object?.type === "MetaProperty" &&
    new RegExp(`createRequire as ${name?.replaceAll("$", "\\$")}\\b`).test(code)
  );
}

/** @type {(node: any, found: Scan) => void} */
function noteImport(node, found) {
  if (node.importKind === "type") return;
  found.required.add(node.source.value);
  const module = builtinName(node.source.value);
  if (!module || !Object.hasOwn(LACKING, module)) return;
  if (node.type === "ExportAllDeclaration") noteUse(module, "*", node, found);
  for (const { imported, local } of node.specifiers ?? []) {
    const name = node.type === "ImportDeclaration" ? imported?.name : local.name;
    const mentions = node.type === "ImportDeclaration" ? (found.mentions.get(local.name) ?? []) : [node];
    for (const mention of mentions) {
      if (name && name !== "default" && name !== "promises") noteUse(module, name, mention, found);
      else follow(module, mention, found, new Set([local.name]));
    }
  }
}

/** @type {(call: any, created: Set<string>, found: Scan, code: string) => void} */
function noteCall(call, created, found, code) {
  const { callee, arguments: args } = call;
  const specifier = literal(args[0]);
  const isRequire = (/** @type {any} */ node) =>
    created.has(node.name) ||
    node.name === "require" ||
    (node.type === "CallExpression" && isCreateRequire(node, code));
  if (callee.property?.name === "resolve" && isRequire(callee.object) && specifier)
    found.late.add(`resolve ${specifier}`);
  if (args.length !== 1) return;
  if (callee.name === "require" && !created.has("require")) {
    // A parameter of that name belongs to a bundle within the module.
    if (specifier !== undefined || !found.declared.has("require")) noteLoad(call, args[0], found, code);
    return;
  }
  // A bundler may have wrapped `require` in a function of any name.
  const isWrapped = created.size > 0 && callee.name && specifier && builtinName(specifier);
  const isBuiltinLoad = callee.property?.name === "getBuiltinModule" && specifier;
  if (!isRequire(callee) && !isWrapped && !isBuiltinLoad && !(callee.name === "__require" && specifier)) return;
  if (specifier !== undefined) found.late.add(specifier);
  noteLoad(call, args[0], found, code);
}

/** @type {(node: any, argument: any, found: Scan, code: string) => void} */
function noteLoad(node, argument, found, code) {
  const specifier = literal(argument);
  if (specifier === undefined) {
    // A failed `import()` is often logged, and leaves a server without the tools that it was looking for.
    const isHarmless =
      node.type !== "ImportExpression" && (isTrial(node) || /json/i.test(code.slice(node.start, node.end)));
    if (!isHarmless) found.needs.add(COMPUTED);
  } else if (isTrial(node)) {
    found.optional.add(specifier);
  } else {
    found.required.add(specifier);
  }
  const module = specifier && builtinName(specifier);
  if (module && Object.hasOwn(LACKING, module)) follow(module, node, found, new Set());
}

/**
 * Notes what is taken from `node`, an expression whose value is one of Node's modules.
 * @param {string} module
 * @param {any} node
 * @param {Scan} found
 * @param {Set<string>} followed The variables that have been followed already.
 */
function follow(module, node, found, followed) {
  const { parent } = node;
  const holder =
    (parent.init === node && parent.id) || (parent.right === node && parent.operator === "=" && parent.left);
  if (parent.object === node) {
    const name = keyName(parent.property, parent.computed) ?? "*";
    if (name === "default" || name === "promises") follow(module, parent, found, followed);
    else noteUse(module, name === "then" ? "*" : name, parent, found);
  } else if (holder?.type === "ObjectPattern") {
    for (const { key, computed, value } of holder.properties) {
      const name = (key && keyName(key, computed)) ?? "*";
      for (const mention of found.mentions.get(value?.name) ?? [node]) {
        if (name === "default" || name === "promises")
          follow(module, mention === node ? holder : mention, found, followed);
        else noteUse(module, name, mention, found);
      }
    }
  } else if (holder?.type === "Identifier") {
    if (followed.has(holder.name)) return;
    followed.add(holder.name);
    for (const mention of found.mentions.get(holder.name) ?? []) {
      if (mention.parent.left !== mention) follow(module, mention, found, followed);
    }
  } else if (parent.type === "AwaitExpression" || (node.type === "CallExpression" && parent.arguments?.[0] === node)) {
    // Compilers wrap a `require` in a helper such as `__importStar`.
    follow(module, parent, found, followed);
  } else if (parent.type !== "ExpressionStatement") {
    noteUse(module, "*", node, found);
  }
}

/** @type {(module: string, name: string, node: any, found: Scan) => void} */
function noteUse(module, name, node, found) {
  if (name === "*" ? !MOSTLY_LACKING.includes(module) : !LACKING[module].includes(name)) return;
  if (["instanceof", "typeof"].includes(node.parent.operator)) return;
  if (BEST_EFFORT.test(name) && guardOf(node)) return;
  found.needs.add(name === "*" || module === "child_process" ? `node:${module}` : `${name} of node:${module}`);
}
