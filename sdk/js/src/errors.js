export class ToolError extends Error {
  /** @param {string} message */
  constructor(message, code = "TOOL_ERROR") {
    super(message);
    this.name = "ToolError";
    this.code = code;
  }
}
