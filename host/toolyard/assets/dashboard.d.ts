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
  | { kind: "sampling" };

interface Secret {
  to?: string[];
  header?: string;
  format?: string;
  env?: string;
  file?: string;
  forward?: boolean;
  is_set: boolean;
}

interface Grants {
  dirs?: { host: string; guest?: string; write?: boolean }[];
  net?: string[];
  sql?: true | string | { share: string };
  sampling?: true;
  secrets?: Record<string, Secret>;
  workspace?: unknown;
  post_reads?: true;
  public?: string[];
}

interface PluginInfo {
  name: string;
  title: string | null;
  state: "running" | "loading" | "disabled" | "failed";
  problem: string | null;
  source: string;
  digest: string | null;
  version: string | null;
  description: string | null;
  tools: { name: string; description: string; writes: boolean; needs_approval: boolean }[];
  prompts: string[];
  resources: string[];
  has_routes: boolean;
  /** The plugin wrote this, so it may have any shape. */
  wants: Record<string, unknown>;
  grants: Grants;
  limits: Record<string, string | number>;
  warnings: string[];
}

interface ToolFilter {
  allow?: string[] | null;
  deny?: string[] | null;
}

interface PluginDetail extends PluginInfo {
  definitions: { name: string; description?: string; inputSchema: Schema }[];
  settings: { source: string | null; config: string; tools: ToolFilter };
  denials: { at: string; message: string; grant: Grant | null }[];
}

/** The parts of JSON Schema that forms use. The host has checked the schema. */
interface Schema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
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
  /** For a write that failed or was cancelled, whether it had changed anything by then. */
  effects?: "none" | "some" | "unknown";
}

interface ToolResult {
  content?: { type: string; text?: string; data?: string; mimeType?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
  _meta?: { "toolyard/receipt"?: Receipt };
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

interface LogLine {
  at: string;
  level: string;
  kind: string;
  server?: string;
  message: string;
}
