// URI templates, with `{name}`, `{+path}` and `{?query,more}`.

/**
 * Makes a function that gives the template's variables in a URI, or undefined if it does not match.
 * @param {string} template
 * @returns {(uri: string) => Record<string, string> | undefined}
 */
export function matcher(template) {
  const [path, query] = template.split("{?");
  const queryNames = query?.replace("}", "").split(",") ?? [];
  const source = path.replace(/\{(\+?)(\w+)\}|[\\^$.*+?()[\]{}|]/g, (special, isReserved, name) =>
    name ? `(?<${name}>${isReserved ? "." : "[^/]"}*?)` : `\\${special}`,
  );
  const pattern = new RegExp(`^${source}${query ? "(?:\\?(.*))?" : "()"}$`, "s");
  return (uri) => {
    const match = pattern.exec(uri);
    if (!match) return undefined;
    const asked = [...new URLSearchParams(match.at(-1))].filter(([name]) => queryNames.includes(name));
    try {
      const inPath = Object.entries(match.groups ?? {}).map(([name, value]) => [name, decodeURIComponent(value)]);
      return Object.fromEntries([...asked, ...inPath]);
    } catch {
      // Its escapes are not UTF-8.
      return undefined;
    }
  };
}
