//! A real host, for the targets that go through its HTTP service.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::request::Builder;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use serde_json::{Map, Value, json};
use toolyard::{Home, Host, HttpOptions, HttpService, Keys, NativeTool, NewKey, Plugin, Storage};
use tower_service::Service;

pub static SITE: LazyLock<Site> = LazyLock::new(Site::start);
/// How often the tool that needs approval has run.
pub static APPROVED_RUNS: AtomicUsize = AtomicUsize::new(0);

const CONFIG: &str = r#"
[http]
public_url = "http://127.0.0.1:1"
trusted_proxies = ["127.0.0.1"]
oauth = { issuer = "self" }
"#;

/// Arguments of each type that a client may send as text.
#[toolyard_sdk::data]
#[serde(deny_unknown_fields)]
pub struct Order {
    count: i32,
    note: Option<String>,
    is_urgent: Option<bool>,
    sizes: Option<Vec<u8>>,
    part: Option<BTreeMap<String, String>>,
}

pub struct Site {
    pub home: Home,
    pub host: Host,
    pub token: String,
    pub runtime: tokio::runtime::Runtime,
    service: HttpService,
    _folder: tempfile::TempDir,
}

impl Site {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(&folder).unwrap();
        let _entered = runtime.enter();
        let token = runtime
            .block_on(Keys::of(&Storage::open(&home).unwrap()).create(NewKey::named("fuzz")))
            .unwrap();
        let echo = NativeTool::new("echo", "Echoes.", |_, arguments: Map<String, Value>| async {
            Ok(arguments)
        });
        let guarded = NativeTool::new("guarded", "Counts.", |_, _: Map<String, Value>| async {
            Ok(APPROVED_RUNS.fetch_add(1, Relaxed))
        });
        let order = NativeTool::new("order", "Echoes.", |_, order: Order| async { Ok(order) });
        let tools = [
            echo.read_only(),
            order.read_only(),
            guarded.read_only().needs_approval(),
        ];
        let plugin = Plugin::native("app", tools).unwrap();
        let host = Host::builder()
            .home(home.clone())
            .config(CONFIG)
            .plugin(plugin)
            .watch(false)
            .build()
            .unwrap();
        let service = host
            .http_service(HttpOptions::default().listening_on(([127, 0, 0, 1], 1).into()))
            .unwrap();
        Self {
            home,
            host,
            token,
            runtime,
            service,
            _folder: folder,
        }
    }

    /// A POST with no credential.
    pub fn request(&self, path: &str) -> Builder {
        Request::post(path)
            .header("host", "127.0.0.1:1")
            .extension(std::net::SocketAddr::from(([127, 0, 0, 1], 2)))
    }

    pub fn authorized(&self) -> Builder {
        self.request("/mcp")
            .header("authorization", format!("Bearer {}", self.token))
    }

    /// Returns `None` if HTTP could not carry the request.
    pub fn send(&self, request: Builder, body: impl Into<Bytes>) -> Option<(StatusCode, Bytes)> {
        let request = request.body(Full::new(body.into())).ok()?;
        self.runtime.block_on(async {
            let (head, body) = self.service.clone().call(request).await.unwrap().into_parts();
            let is_stream = head
                .headers
                .get("content-type")
                .is_some_and(|kind| kind == "text/event-stream");
            Some((
                head.status,
                if is_stream {
                    Bytes::new()
                } else {
                    body.collect().await.unwrap().to_bytes()
                },
            ))
        })
    }
}

/// A call in revision 2026-07-28, from a client that can ask its user.
pub fn call(tool: &str, mut params: Value) -> String {
    params["name"] = tool.into();
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
    });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string()
}

/// Applies `edits`, four bytes each, to something genuine: a place, whether to replace, insert, delete or cut, and a byte.
pub fn altered(genuine: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = genuine.to_vec();
    for [high, low, kind, byte] in edits.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([*high, *low])) % (bytes.len() + 1);
        match (kind % 8, at < bytes.len()) {
            (0..=3, true) => bytes[at] = *byte,
            (4, true) => {
                bytes.drain(at..bytes.len().min(at + usize::from(*byte) + 1));
            }
            (5, _) => bytes.truncate(at),
            _ => bytes.insert(at, *byte),
        }
    }
    bytes
}

/// Repeats each `@@x` 300 times, so that short inputs reach the handling of long strings.
pub fn stretched(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut rest = bytes;
    while let Some(at) = memchr::memmem::find(rest, b"@@").filter(|at| at + 2 < rest.len()) {
        out.extend(rest[..at].iter().chain(std::iter::repeat_n(&rest[at + 2], 300)));
        rest = &rest[at + 3..];
    }
    [&out, rest].concat()
}
