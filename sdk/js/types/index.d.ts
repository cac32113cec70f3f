/**
 * Write Toolyard plugins as ordinary functions.
 *
 * ```js
 * const plugin = new Plugin();
 * plugin.registerTool("echo", { inputSchema: z.object({ text: z.string() }) }, ({ text }) => text);
 * export default plugin;
 * ```
 *
 * `toolyard build` runs a module's top level once and saves the memory, so whatever differs from run to run (config,
 * the time, random numbers) belongs inside a function.
 */

export type Awaitable<T> = T | Promise<T>;
export type JsonObject = Record<string, any>;

/** A schema from a library that has Standard Schema and Standard JSON Schema, such as Zod 4.2 or later. */
export interface StandardSchema<Output = any> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Awaitable<Validation<Output>>;
    readonly vendor?: string;
    readonly jsonSchema: Record<
      "input" | "output",
      (options: { target: "draft-2020-12"; libraryOptions?: JsonObject }) => JsonObject
    >;
    readonly types?: { readonly output: Output } | undefined;
  };
}

export type Validation<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[] };

/** A JSON Schema, which is passed on as it is. */
export interface JsonSchema extends JsonObject {
  type: "object";
}

/** The members of an object: `{ name: z.string() }` means `z.object({ name: z.string() })`. */
export type Shape = Record<string, StandardSchema>;

export type Schema = StandardSchema | Shape | JsonSchema;

/** What a schema makes of a value. */
export type Parsed<S> = S extends StandardSchema
  ? NonNullable<S["~standard"]["types"]>["output"]
  : S extends Shape
    ? OptionalIfUndefined<{ -readonly [Name in keyof S]: Parsed<S[Name]> }>
    : JsonObject;

type OptionalIfUndefined<Members> = {
  [Name in keyof Members as undefined extends Members[Name] ? never : Name]: Members[Name];
} & { [Name in keyof Members as undefined extends Members[Name] ? Name : never]?: Members[Name] };

/** An MCP content block. */
export interface ContentBlock extends JsonObject {
  type: "text" | "image" | "audio" | "resource" | "resource_link";
}

/** A tool's whole MCP result. */
export interface ToolResult {
  content: ContentBlock[];
  structuredContent?: unknown;
  isError?: boolean;
  _meta?: JsonObject;
}

/** One turn of a prompt. */
export interface Message {
  role: "user" | "assistant";
  content: string | ContentBlock;
}

/** What a plugin would like to be granted. `toolyard inspect` shows it, and it grants nothing. */
export interface Wants {
  /** One with no `guest` is any folder that the operator chooses. */
  dirs?: { guest?: string; write?: boolean }[];
  net?: string[];
  secrets?: (string | BoundSecret)[];
  sql?: boolean;
  sampling?: boolean;
  /** Globs for the names of the tools that it calls. */
  calls?: string[];
  /** The keys of its `config` table that it cannot do without. */
  config?: string[];
}

/** A secret and where in a request it goes, so that the operator is shown the whole `toolyard secret set` command. */
export interface BoundSecret {
  name: string;
  /** The origins that get it. */
  to: string[];
  /** The header that it goes in. By default it is a bearer token. */
  header?: string;
  /** The query parameter that it goes in, in place of a header. */
  query?: string;
  /** What is put there, with `{}` for the secret. */
  format?: string;
}

/** A folder that the operator has granted. */
export interface Folder {
  /** Where the plugin sees it. */
  path: string;
  write: boolean;
}

export interface About {
  /** By default, that of package.json. */
  version?: string;
  /** By default, that of package.json. */
  description?: string;
  /** What clients are told of how to use the plugin. */
  instructions?: string;
  wants?: Wants;
}

export interface Described {
  title?: string;
  description?: string;
  icons?: { src: string; mimeType?: string; sizes?: string[] }[];
  _meta?: JsonObject;
}

export interface ToolConfig<Input = Schema, Output = Schema> extends Described {
  inputSchema?: Input;
  outputSchema?: Output;
  /** The host refuses every write to a tool with `readOnlyHint`. Without it, a tool counts as writing. */
  annotations?: {
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  };
  /** Each call needs the user's approval. */
  approval?: boolean;
  /** It runs as an MCP task, within `limits.task_time`. A client without tasks waits for it. */
  longRunning?: boolean;
}

/** For each argument, a function that suggests values, given what has been typed and the arguments already chosen. */
export type Completers = Record<string, (typed: string, chosen: Record<string, string>) => Awaitable<string[]>>;

export interface PromptConfig<Arguments = Schema> extends Described {
  /** An object of strings. */
  argsSchema?: Arguments;
  complete?: Completers;
}

export interface ResourceConfig extends Described {
  mimeType?: string;
  /** It goes on the listed resource, and on its contents unless the handler gives them their own. */
  _meta?: JsonObject;
  complete?: Completers;
}

/** Tools that are not known until the plugin runs. */
export interface DynamicTools {
  /** Gives MCP `Tool` objects. */
  list(context: Context): Awaitable<JsonObject[]>;
  /** Runs one, on arguments that have passed its schema. */
  call(name: string, args: JsonObject, context: Context): unknown;
  /** When the host should list them again. */
  refreshMs?: number;
}

/** A plugin. It is the default export of the package's `main` module. */
export class Plugin {
  constructor(about?: About);

  /**
   * Adds a tool. A string that it returns is text, and other data is JSON text, and `structuredContent` too if it is
   * an object. A `ToolResult` is passed on as it is.
   */
  registerTool<Input extends Schema | undefined = undefined, Output extends Schema | undefined = undefined>(
    name: string,
    config: ToolConfig<Input, Output>,
    handler: (
      args: Parsed<Input>,
      context: Context,
    ) => Output extends Schema ? Awaitable<Parsed<Output> | ToolResult> : unknown,
  ): void;

  /** Adds a prompt. A string that it returns is one message from the user. */
  registerPrompt<Arguments extends Schema | undefined = undefined>(
    name: string,
    config: PromptConfig<Arguments>,
    handler: (args: Parsed<Arguments>, context: Context) => Awaitable<string | Message[] | { messages: Message[] }>,
  ): void;

  /**
   * Adds a resource, or with `{name}`, `{+path}` or `{?query}` in `uri`, a template. It returns text, bytes, other data
   * or MCP's `{ contents }`.
   */
  registerResource(
    name: string,
    uri: string,
    config: ResourceConfig,
    handler: (uri: string, variables: Record<string, string>, context: Context) => unknown,
  ): void;

  registerDynamicTools(tools: DynamicTools): void;

  /** Answers the requests under `/plugins/<name>`, and sees their paths without that. GET may not write. */
  registerRoutes(handler: (request: Request, context: Context) => Awaitable<Response>): void;

  /** Runs `handler` at each load, with write authority. Migrations go here. What it leaves in memory is lost. */
  onInit(handler: (context: Context) => unknown): void;
}

/**
 * A failure with a message for the caller, and a code that it can act on, such as `NOT_FOUND`.
 * Anything else that is thrown fails the call too, and its stack goes to the operator's log.
 */
export class ToolError extends Error {
  constructor(message: string, code?: string);
  code: string;
}

export type Level = "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency";

/** A question is known by its text. Give it a key if the text differs from run to run, or to ask the same twice. */
export interface Keyed {
  key?: string;
}

/**
 * The request in progress.
 *
 * A question that has no answer ends the call, and the host runs it again from the start once there is one. So ask
 * first and write afterwards. Questions in one `Promise.all` are asked in one round.
 */
export interface Context {
  /** The caller's user id. An anonymous caller has none. */
  readonly caller: string | undefined;
  /** Whether the host will forward a credential of the caller's own with this plugin's requests. */
  readonly forwardsCredential: boolean;
  /** The id on this call's receipt. */
  readonly requestId: string;
  /** What the client can be asked. */
  readonly clientCapabilities: { elicitation?: JsonObject; sampling?: JsonObject; roots?: JsonObject };
  /** The folders that the plugin is granted. */
  readonly folders: Folder[];

  /** The plugin's `config` table from toolyard.toml, checked against `schema` if there is one. */
  config<S extends StandardSchema | Shape | undefined = undefined>(schema?: S): Parsed<S>;
  /** Tells the client how far the call has come, if it wants to know. */
  progress(done: number, total?: number, message?: string): void;
  /** Writes to the operator's log, and to a client that asked for this level. `console` reaches the log alone. */
  log(level: Level, message: unknown): void;
  /** Has the host list the plugin again. */
  listChanged(kind: "tools" | "prompts" | "resources"): void;
  /** Tells subscribed clients that a resource has new contents. */
  resourceUpdated(uri: string): void;

  /** Has the person fill in a form of strings, numbers, booleans and enums. If they decline, it throws `DECLINED`. */
  elicit<S extends Schema>(message: string, schema: S, options?: Keyed): Promise<Parsed<S>>;
  /** Sends the person to a web page, for what must not pass through the client, such as a password. */
  elicitUrl(message: string, url: string, options?: Keyed): Promise<void>;
  /** Has the client's model answer a prompt. The plugin needs the `sampling` grant. */
  sample(prompt: string | Message[], options: Keyed & { maxTokens: number; systemPrompt?: string }): Promise<string>;
  /** The folders that the client works in. Knowing of them grants nothing. */
  listRoots(): Promise<{ uri: string; name?: string }[]>;
  /** Asks `method` with `params`, as MCP defines them, and returns the client's result. */
  ask(key: string, method: string, params: JsonObject): Promise<JsonObject>;
}

/** The context that handlers are given, for code that is far from one. */
export const context: Context;

/** A tool, in brief. */
export interface ToolSummary {
  /** The name to call it by. */
  name: string;
  plugin: string;
  /** It may be empty. */
  title: string;
  description: string;
  /** Its arguments' names. */
  arguments: string[];
}

/**
 * Other plugins' tools, used as the caller. The plugin needs the `calls` grant. Each such call is checked and journaled
 * like any other, and a read-only tool can call only tools that read. A failure is a `ToolError` with the tool's own
 * code, or with one such as `NOT_FOUND` or `APPROVAL_REQUIRED`.
 */
export interface Calls {
  /** The tools that both the plugin's grant and the caller's scope admit, apart from the plugin's own. */
  list(): ToolSummary[];
  /** A tool's MCP definition. */
  describe(name: string): JsonObject;
  /** Calls a tool, and returns its MCP result. A result with `isError` throws, and so does a need for approval. */
  call(name: string, args?: JsonObject): ToolResult;
  /**
   * Return this from a tool that has written nothing, and the host answers with another tool's result. That tool may
   * ask for approval, and may ask questions.
   */
  forward(name: string, args?: JsonObject): ToolResult;
}

export const calls: Calls;

export interface Database {
  /** `sqlite` or `postgres`. */
  engine: string;
  /** False for a database that the operator named. */
  own: boolean;
  /** The most bytes that a call's result may have, and one value or row. They are named as in `toolyard.toml`. */
  limits: { result: number; sql_value: number };
}

/**
 * The database that the operator granted. `$1`, `$2` and so on stand for `params`, and a failure is a `ToolError` with
 * a code such as `SQL_UNIQUE`. An integer too large for a number is read as a bigint, and a decimal as a string.
 */
export interface Sql {
  /** Runs a statement, and returns how many rows it changed. */
  execute(statement: string, params?: unknown[]): number;
  /** Every row. */
  all<Row = JsonObject>(statement: string, params?: unknown[]): Row[];
  /** The first row, if there is one. */
  first<Row = JsonObject>(statement: string, params?: unknown[]): Row | undefined;
  /** The first row. Without one, it throws `NOT_FOUND`. */
  one<Row = JsonObject>(statement: string, params?: unknown[]): Row;
  /** The first cell of the first row, if there is one. */
  value(statement: string, params?: unknown[]): any;
  /** Commits if `work`, which may be async, succeeds. Inside another transaction, it is part of that. */
  transaction<T>(work: () => T): T;
  /**
   * Runs the steps that this database has not had yet, all or none. Call it from `onInit`, and only ever add steps at
   * the end. `name` keeps apart the plugins that share a database. Two types differ between the engines: in a step,
   * `{{id}}` is a primary key that numbers itself, and `{{bytes}}` holds bytes.
   */
  migrate(name: string, steps: string[]): void;
  /** What kind of database was granted, and the plugin's limits that bear on rows. */
  database(): Database;
  /** Whether the database is PostgreSQL, for the few statements that must differ. */
  isPostgres(): boolean;
  /** A table's or column's name, quoted so that it cannot be anything else. */
  quote(name: string): string;
}

export const sql: Sql;
