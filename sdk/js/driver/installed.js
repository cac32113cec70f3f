// An installed server's files, which are not trusted. The bundler is let read nothing outside them.

import { existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";

import { packageOf } from "./bundling.js";
import { BuildError } from "./report.js";

/** Where the host shows a server its installed files. */
const PLACE = "/run/toolyard/package";

/**
 * @param {string} folder
 * @param {string} entry From `folder`.
 * @returns {import("./sources.js").Layout}
 */
export function installedLayout(folder, entry) {
  if (!existsSync(resolve(folder, entry))) throw new BuildError(`there is no ${entry} in ${folder}`);
  const root = realpathSync(folder);
  const isInside = (/** @type {string} */ file) => file === root || file.startsWith(root + sep);
  const fromRoot = (/** @type {string} */ file) => relative(root, file).replaceAll(sep, "/");
  const ownerOf = (/** @type {string} */ file) => packageOf(fromRoot(file)) ?? fromRoot(file);
  const main = realpathSync(resolve(root, entry));
  if (!isInside(main)) throw new BuildError(`${entry} is outside ${folder}`);

  const withAddons = new Set();
  const folders = [root];
  for (const each of folders) {
    for (const child of readdirSync(each, { withFileTypes: true })) {
      const file = join(each, child.name);
      if (child.isDirectory()) folders.push(file);
      else if (child.name.endsWith(".node") || child.name === "binding.gyp") withAddons.add(ownerOf(file));
      if (child.isSymbolicLink() && existsSync(file) && !isInside(realpathSync(file))) {
        throw new BuildError(`${fromRoot(file)} is a link that leads out of the package`);
      }
    }
  }

  /**
   * Whether the resolver would find `id`, or give up on it, without leaving the root.
   * @type {(id: string, importer: string) => boolean}
   */
  function staysInside(id, importer) {
    if (id.startsWith(".") || isAbsolute(id)) return isInside(resolve(dirname(importer), id));
    if (id.startsWith("#")) return true;
    if (id.includes(":") || id.split(/[/\\]/).includes("..")) return false;
    const name = packageOf(`node_modules/${id}`) ?? id;
    for (let above = dirname(importer); isInside(above) && above !== dirname(above); above = dirname(above)) {
      if (existsSync(join(above, "node_modules", name))) return true;
    }
    return false;
  }

  return {
    main,
    ownerOf,
    placeOf: (file) => `${PLACE}/${fromRoot(file)}`,
    hasAddon: (file) => withAddons.has(ownerOf(file)),
    allowsMissing: true,
    async resolve(context, id, importer, options) {
      if (!isInside(importer)) return id === main ? { id } : null;
      const found = staysInside(id, importer) ? await context.resolve(id, importer, options) : null;
      return found && (found.id.startsWith("\0node:") || isInside(resolve(found.id))) ? found : null;
    },
  };
}
