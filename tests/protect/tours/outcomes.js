// V8 quotes the variable, whose name is mangled.
const describe = (error) => [error.constructor.name, error.name, error.message.replace(/^\S+ (is not a function)/, "$1")];

/** What `action` returns or resolves to, or else a description of its error. */
export function attempt(action) {
  try {
    const result = action();
    return result instanceof Promise ? result.catch(describe) : result;
  } catch (error) {
    return describe(error);
  }
}

/** The status, type and body with which a server on this machine answers. */
export async function ask(server, path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`http://127.0.0.1:${server.address().port}${path}`, body && post);
  return [response.status, response.headers.get("content-type"), await response.text()];
}
