//! Write Toolyard plugins as ordinary Rust functions.
//!
//! ```
//! use toolyard_sdk::tool;
//!
//! /// Returns the text that it is given.
//! #[tool(read_only)]
//! fn echo(text: String) -> String {
//!     text
//! }
//!
//! toolyard_sdk::plugin!(tools: [echo]);
//! # fn main() { assert_eq!(echo("hi".into()), "hi"); }
//! ```
//!
//! Give the crate `crate-type = ["cdylib"]`, build it with `--target wasm32-wasip2`, and copy the
//! `.wasm` into the home's `plugins/`. Files are plain [`std::fs`], and what a plugin prints goes to
//! the operator's log. The functions stay ordinary, so `cargo test` runs them natively.

pub mod ask;
pub mod calls;
pub mod changes;
mod content;
mod context;
mod error;
mod escape;
mod exports;
mod host;
pub mod http;
pub mod log;
mod long_strings;
mod output;
mod prompts;
mod resources;
mod schema;
pub mod sql;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod tools;
mod wants;

pub use content::Content;
pub use context::{Folder, caller, config, folders, forwards_credential, fractional_progress, progress, request_id};
pub use error::{Error, Result};
pub use output::{Output, ToolOutput};
pub use prompts::Message;
pub use schema::{input_schema, output_schema};
pub use serde_json::{Value, json};
pub use tools::{DynamicTools, ToolList};
pub use wants::{BoundSecret, Wants};
pub use {schemars, serde, serde_json};

/// ```
/// #[toolyard_sdk::data]
/// struct Forecast {
///     /// In degrees Celsius.
///     high: f64,
/// }
/// ```
///
/// It derives serde's traits and `JsonSchema`, so their attributes work.
pub use toolyard_sdk_macros::data;
/// Each part is optional: `tools`, `prompts` and `resources` are lists of functions, with those of
/// another module given by path, as `notes::add`; `init` is a
/// `fn() -> Result<()>` that runs at load and may write; `wants` is a [`Wants`]; `dynamic_tools` is
/// a [`DynamicTools`]; and `routes` is an [`http::Handler`], served under `/plugins/<name>/`.
pub use toolyard_sdk_macros::plugin;
/// Its parameters are `String` or `Option<String>`, and it returns a `String` or a
/// `Vec<`[`Message`]`>`. `complete = f` names a `fn(argument: &str, typed: &str) -> Vec<String>`
/// that suggests values. `name`, `title`, `description` and `icon` are as for [`tool`].
pub use toolyard_sdk_macros::prompt;
/// `#[resource("notes://{name}", mime_type = "text/markdown")]`. Each variable of the template is
/// a `String` parameter, and it returns a `String` or a `Vec<u8>`. `meta = json!({…})` is the `_meta` of
/// the resource and of its contents. The other options are as for [`prompt`].
pub use toolyard_sdk_macros::resource;
/// The doc comment is the description, the parameters give the input schema, and the result is any
/// [`Output`], or a `Result` of one. A parameter may have a doc comment and serde or schemars
/// attributes, and an `Option` may be left out.
///
/// | Option | Meaning |
/// |---|---|
/// | `read_only` | The host refuses it every write. Without this, a tool counts as writing. |
/// | `approval` | Each call needs the user's approval. |
/// | `long_running` | It runs as a task for a client that takes tasks, and has the longer time limit. |
/// | `strict` | An unknown argument is an error. |
/// | `name`, `title`, `description`, `icon` | Given as `name = "…"`; `icon` is a URL. |
/// | `destructive`, `idempotent`, `open_world` | MCP's hints; `= false` denies one. |
/// | `when = f()` | It is listed only if that is true when the plugin loads. |
/// | `input_schema = json!(…)` | Replaces the derived schema. |
/// | `meta = json!({…})` | Its `_meta`, such as the page of an MCP App. |
pub use toolyard_sdk_macros::tool;

/// What the macros expand to.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod __private {
    pub use wasip2;

    pub use crate::exports::{Defines, Exports, Fallible, Plugin, describe, parse_arguments, with_meta};
    pub use crate::http::Handler;
    pub use crate::http::routes::Routes;
    pub use crate::prompts::{IntoMessages, Prompt, describe_prompt};
    pub use crate::resources::{Contents, Resource};
    pub use crate::tools::{Tool, describe_tool};

    pub mod bindings {
        wit_bindgen::generate!({ world: "full-plugin", pub_export_macro: true, additional_derives: [PartialEq] });
    }
}
