// What the dashboard's API answers, and what its pages share. Only `tsc` reads this file.

type Child = Node | string | number | null | undefined | false | Child[];

/** One visit to a page. Its signal is aborted when the page is left or drawn again. */
interface Visit {
  path: string[];
  query: URLSearchParams;
  signal: AbortSignal;
}

interface Session {
  csrf: string;
  home: string;
  version: string;
}

interface Figures {
  calls: number;
  errors: number;
  mean_ms: number | null;
  p95_ms: number | null;
}

interface Step extends Figures {
  at: string;
}

interface Overview {
  totals: Figures;
  step_seconds: number;
  series: Step[];
  tools: (Figures & { server: string | null; tool: string })[];
}

interface Finding {
  severity: "error" | "warning" | "note";
  server?: string;
  message: string;
  fix: string;
}

type Grant =
  | { kind: "dir"; host: string; guest?: string | null; write: boolean }
  | { kind: "net"; host: string }
  | { kind: "sql"; file?: string | null }
  | { kind: "shared_sql"; plugin: string }
  /** The pages make this one, to describe it. It is never sent. */
  | { kind: "postgres"; url?: string; env?: string; file?: string }
  | { kind: "sampling" }
  | { kind: "calls"; tools: string };

interface Secret {
  to?: string[];
  header?: string;
  query?: string;
  hand_over?: boolean;
  format?: string;
  env?: string;
  file?: string;
  forward?: boolean;
  is_set: boolean;
}

interface Grants {
  dirs?: { host: string; guest?: string; write?: boolean }[];
  net?: string[];
  sql?: true | string | { share: string } | { env: string } | { file: string };
  sampling?: true;
  calls?: string[];
  secrets?: Record<string, Secret>;
  workspace?: unknown;
  post_reads?: true;
  public?: string[];
}

interface ToolInfo {
  name: string;
  description: string;
  writes: boolean;
  needs_approval: boolean;
  approver?: "auto" | "person" | "operator";
}

interface PluginInfo {
  name: string;
  title: string | null;
  state: "running" | "loading" | "disabled" | "failed";
  problem: string | null;
  source: string;
  runtime: "component" | "process" | "remote" | "native";
  digest: string | null;
  version: string | null;
  description: string | null;
  tools: ToolInfo[];
  /** Whether its tools are in clients' lists. */
  listed: boolean;
  /** Roughly what its tools' definitions cost a conversation. */
  tokens: number;
  prompts: string[];
  resources: string[];
  has_routes: boolean;
  /** The plugin wrote this, so it may have any shape. */
  wants: Record<string, unknown>;
  grants: Grants;
  lacking: string[];
  limits: Record<string, string | number>;
  warnings: string[];
}

interface ToolFilter {
  allow?: string[] | null;
  deny?: string[] | null;
}

type SettingName = "source" | "config" | "tools";

interface ToolChanges {
  added?: string[];
  removed?: string[];
  changed?: { name: string; changes: Record<string, { was?: unknown; now?: unknown }> }[];
  /** Each added tool of a local server, in full. */
  definitions?: Record<string, unknown>;
}

interface SignIn {
  is_configured: boolean;
  is_signed_in: boolean;
  is_for_each_user: boolean;
}

interface PluginDetail extends PluginInfo {
  definitions: { name: string; description?: string; inputSchema: Schema }[];
  settings: { source: string | null; config: string; tools: ToolFilter; revisions: Record<SettingName, string> };
  config_problem: string | null;
  can_remove: boolean;
  can_update: boolean;
  held: (ToolChanges & { revision: string }) | null;
  sign_in: SignIn | null;
  denials: { at: string; message: string; grant: Grant | null }[];
}

interface Installed {
  name: string;
  problem: string | null;
  warnings: string[];
  not_a_component: string | null;
  wants: string[];
}

interface Update {
  state: "current" | "available" | "updated" | "held" | "failed";
  to: string | null;
  version: string | null;
  wants_more: string[];
  is_older: boolean;
  tools: ToolChanges | null;
  problem: string | null;
}

/** The parts of JSON Schema that forms use. The host has checked the schema. */
interface Schema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  $ref?: string;
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  required?: string[];
}

interface Receipt {
  tool: string;
  request_id: string;
  action: string | null;
  at: string;
  server: string | null;
  digest: string | null;
  caller: string | null;
  /** For a call that a plugin made, the `request_id` of that plugin's own call. */
  parent?: string;
  /** For a write that failed or was cancelled, whether it had changed anything by then. */
  effects?: "none" | "some" | "unknown";
}

interface ToolResult {
  content?: { type: string; text?: string; data?: string; mimeType?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
  _meta?: { "toolyard/receipt"?: Receipt };
}

/** Who made a change or approved a call. */
interface Author {
  via: "command" | "dashboard" | "tool" | "file";
  user?: string;
  address?: string;
  key?: string;
  program?: string;
}

interface Entry {
  at: string;
  kind: string;
  receipt?: Receipt;
  outcome?: string;
  duration_us?: number;
  code?: string;
  error?: string;
  name?: string;
  count?: number;
  key?: string;
  client?: string;
  client_version?: string;
  session?: string;
  process?: number;
  address?: string;
  /** These three are known only for a component that ran. */
  hosts?: string[];
  files_changed?: number;
  rows_changed?: number;
  approval?: "argument" | "person" | "operator";
  approved_by?: Author;
  by?: Author;
  /** The hashes of what was recorded beside the journal. */
  recorded?: Record<string, string>;
}

interface RecordedPart {
  state: "kept" | "gone" | "altered";
  text?: string;
}

interface Approval {
  id: string;
  server: string;
  tool: string;
  caller: string | null;
  client: string | null;
  address: string | null;
  at: string;
  expires: string;
  /** JSON, exactly as the call has it. */
  arguments: string;
}

interface Task {
  id: string;
  request_id: string;
  tool: string;
  owner: string;
  status: "working" | "input_required" | "completed" | "failed" | "cancelled";
  message: string | null;
  created: string;
  updated: string;
}

interface Verification {
  entries: number;
  streams: number;
  public_key: string | null;
  damage: string[];
  acknowledged: string[];
  notes: string[];
}

interface Key {
  id: string;
  name: string;
  user: string;
  servers: string[];
  tools?: ToolFilter;
  routes?: string[];
  rate?: string | null;
  expires?: string | null;
  hasExpired: boolean;
  lastUsed?: string | null;
}

interface KeyReach {
  servers: { name: string; reads: string[]; writes: string[] }[];
  warnings: string[];
}

interface LogLine {
  at: string;
  level: string;
  kind: string;
  server?: string;
  request_id?: string;
  message: string;
}
