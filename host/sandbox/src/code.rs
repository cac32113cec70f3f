use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use sha2::{Digest, Sha256};
use wasmparser::{ComponentDefinedType, ComponentType, Parser, Payload};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use crate::Sandbox;
use crate::engine::compiler_config;
use crate::foreign::Foreign;
use crate::instance::State;

const PACKAGE: &str = "toolyard:plugin/";
const VERSION: &str = "1.1.0";

/// Why a file cannot be a plugin. Each message says what to do.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file is something else altogether.
    #[error("it is not a WebAssembly file; build the plugin with `--target wasm32-wasip2` and copy the .wasm")]
    NotWasm,
    /// The file is a module, not a component.
    #[error(
        "it is a core WebAssembly module, not a component; build it for `wasm32-wasip2`, or wrap it with `wasm-tools component new`"
    )]
    CoreModule,
    /// The component does not parse or validate.
    #[error(
        "it is not a valid component ({0}); if it is still being copied, it will load when that ends, otherwise rebuild it"
    )]
    Invalid(String),
    /// The component is for a later WASI.
    #[error(
        "it uses the streams and futures of WASI 0.3, which is unsupported; build it for WASI 0.2, as with `--target wasm32-wasip2`"
    )]
    Unsupported,
    /// The component has no tools.
    #[error(
        "it is a component for another world: it exports {0}, and neither `toolyard:plugin/tools` nor a function that could be a tool; build it with a Toolyard SDK"
    )]
    OtherWorld(String),
    /// The component was built against an incompatible WIT.
    #[error(
        "it was built for version {0} of the `toolyard:plugin` WIT, and this host has {VERSION}; rebuild it with this release's SDK"
    )]
    OtherVersion(String),
    /// The component needs something that no plugin gets.
    #[error(
        "it imports something that Toolyard does not offer ({0}); plugins get WASI 0.2 and `toolyard:plugin@{VERSION}`"
    )]
    UnknownImport(String),
    /// Compiling it passed the limit on memory.
    #[error(
        "compiling it needed more than {0} of memory; if you trust it, raise `limits.compile_memory` in toolyard.toml"
    )]
    CompileMemory(ByteSize),
    /// Compiling it passed the limit on time.
    #[error(
        "compiling it took longer than {}; if you trust it, raise `limits.compile_time` in toolyard.toml",
        humantime::format_duration(*.0)
    )]
    CompileTime(Duration),
    /// The sandbox itself could not start.
    #[error("the WebAssembly engine could not start: {0}")]
    Engine(String),
}

impl LoadError {
    pub(crate) fn engine(error: impl Display) -> Self {
        Self::Engine(format!("{error:#}"))
    }

    fn invalid(error: wasmtime::Error) -> Self {
        Self::Invalid(error.root_cause().to_string())
    }
}

/// A function that a plugin may export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the WIT documents each")]
pub enum Export {
    ListTools,
    CallTool,
    Describe,
    Init,
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
    Complete,
    HandleRoute,
    Run,
}

/// The interface and function of each [`Export`], in its order. Compatible versions match too.
const EXPORTS: [(&str, &str); 11] = [
    ("toolyard:plugin/tools@1.1.0", "list-tools"),
    ("toolyard:plugin/tools@1.1.0", "call-tool"),
    ("toolyard:plugin/about@1.1.0", "describe"),
    ("toolyard:plugin/lifecycle@1.1.0", "init"),
    ("toolyard:plugin/resources@1.1.0", "list-resources"),
    ("toolyard:plugin/resources@1.1.0", "read-resource"),
    ("toolyard:plugin/prompts@1.1.0", "list-prompts"),
    ("toolyard:plugin/prompts@1.1.0", "get-prompt"),
    ("toolyard:plugin/completions@1.1.0", "complete"),
    ("wasi:http/incoming-handler@0.2.0", "handle"),
    ("wasi:cli/run@0.2.0", "run"),
];

/// A compiled, linked component.
pub struct Code {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) linked: InstancePre<State>,
    exports: [Option<ComponentExportIndex>; EXPORTS.len()],
    pub(crate) foreign: Option<Foreign>,
    digest: String,
    /// Its machine code is a mapping of a file in the cache.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    is_mapped: bool,
}

/// `sha256:` and the hash of `wasm` in hex.
pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}

fn is_of_wasi_3(interface: &str) -> bool {
    interface.starts_with("wasi:") && interface.contains("@0.3.")
}

/// Whether a whole component declares a stream, a future or an async function, or imports an interface that has them.
fn uses_async_types(wasm: &[u8]) -> bool {
    let is_async = |kind: ComponentType| match kind {
        ComponentType::Defined(ComponentDefinedType::Stream(_) | ComponentDefinedType::Future(_)) => true,
        ComponentType::Func(function) => function.async_,
        _ => false,
    };
    let mut has_some = false;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload {
            Ok(Payload::ComponentTypeSection(types)) => has_some |= types.into_iter().flatten().any(is_async),
            Ok(Payload::ComponentImportSection(imports)) => {
                has_some |= imports
                    .into_iter()
                    .flatten()
                    .any(|import| is_of_wasi_3(import.name.name));
            }
            Ok(_) => {}
            Err(_) => return false,
        }
    }
    has_some
}

impl Sandbox {
    /// Compiles a component, or finds it in the cache. With its `known_digest`, a cached one is not even read. This blocks.
    pub fn compile(self: &Arc<Self>, wasm: &[u8], known_digest: Option<&str>) -> Result<Code, LoadError> {
        match wasm {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(LoadError::CoreModule),
            [0, b'a', b's', b'm', ..] => {}
            _ => return Err(LoadError::NotWasm),
        }
        let digest = known_digest.map_or_else(|| digest(wasm), Into::into);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(&self.engine, &digest));
        let (component, is_mapped) = match cached {
            Some(component) => (component, true),
            None => self.compile_and_cache(wasm, &digest).map_err(|error| match error {
                LoadError::Invalid(_) if uses_async_types(wasm) => LoadError::Unsupported,
                error => error,
            })?,
        };
        self.link(component, wasm, digest, is_mapped)
    }

    /// A command that has been compiled before, without reading its file. This blocks.
    pub fn cached_command(self: &Arc<Self>, digest: &str) -> Option<Code> {
        let component = self.cache.as_ref()?.get(&self.engine, digest)?;
        self.link(component, &[], digest.into(), true)
            .ok()
            .filter(Code::is_a_command)
    }

    fn link(
        self: &Arc<Self>,
        component: Component,
        wasm: &[u8],
        digest: String,
        is_mapped: bool,
    ) -> Result<Code, LoadError> {
        let exports = EXPORTS.map(|(interface, function)| {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), function)
        });
        let has_tools = exports[..=Export::CallTool as usize].iter().all(Option::is_some);
        let foreign = if has_tools {
            None
        } else {
            let needs_no_tools = [Export::HandleRoute, Export::Run]
                .iter()
                .any(|export| exports[*export as usize].is_some());
            Some(self.as_foreign(&component, wasm, needs_no_tools)?)
        };
        let linked = self
            .linker
            .instantiate_pre(&component)
            .map_err(|error| LoadError::UnknownImport(format!("{error:#}")))?;
        Ok(Code {
            sandbox: self.clone(),
            linked,
            exports,
            foreign,
            digest,
            is_mapped,
        })
    }

    /// Also says whether the code is mapped from the cache, where only the pages that run take up memory.
    fn compile_and_cache(&self, wasm: &[u8], digest: &str) -> Result<(Component, bool), LoadError> {
        let artifact = match &self.compiler {
            Some(compiler) => compiler.compile(wasm, self.is_pooled, &self.limits)?,
            None => self.compile_here(wasm).map_err(LoadError::invalid)?,
        };
        if let Some(cache) = &self.cache
            && let Err(error) = cache.put(digest, &artifact)
        {
            tracing::warn!("compiled code could not be cached, so the next start will compile it again: {error}");
        }
        match self.cache.as_ref().and_then(|cache| cache.get(&self.engine, digest)) {
            Some(component) => Ok((component, true)),
            // SAFETY: these are the bytes that wasmtime has just made.
            None => Ok((
                unsafe { Component::deserialize(&self.engine, artifact) }.map_err(LoadError::invalid)?,
                false,
            )),
        }
    }

    fn compile_here(&self, wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
        // A throwaway engine compiles it, since an engine keeps its compiler's largest buffers.
        wasmtime::Engine::new(&compiler_config(self.is_pooled))?.precompile_component(wasm)
    }

    fn as_foreign(&self, component: &Component, wasm: &[u8], needs_no_tools: bool) -> Result<Foreign, LoadError> {
        let names: Vec<String> = component
            .component_type()
            .exports(&self.engine)
            .map(|(name, _)| name.to_owned())
            .collect();
        let versions: Vec<&str> = names
            .iter()
            .filter(|name| name.starts_with(PACKAGE))
            .map(|name| name.split_once('@').map_or("none", |(_, version)| version))
            .collect();
        let foreign = Foreign::discover(&self.engine, component, wasm);
        match versions.iter().find(|version| !version.starts_with("1.")) {
            Some(version) => Err(LoadError::OtherVersion((*version).into())),
            None if versions.is_empty() && (needs_no_tools || !foreign.is_empty()) => Ok(foreign),
            None if names.iter().any(|name| is_of_wasi_3(name)) => Err(LoadError::Unsupported),
            None if names.is_empty() => Err(LoadError::OtherWorld("nothing".into())),
            None => Err(LoadError::OtherWorld(format!(
                "`{}`",
                names[..names.len().min(5)].join("`, `")
            ))),
        }
    }
}

impl Code {
    /// `sha256:` and the hash of the component's file.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Gives back its pages of machine code until they next run.
    pub fn rest(&self) {
        #[cfg(target_os = "linux")]
        if self.is_mapped {
            let image = self.linked.component().image_range();
            // SAFETY: this is a private mapping of a file that is never changed in place, and wasmtime
            // does not write to it, so a page that is dropped is read again as it was.
            _ = unsafe {
                rustix::mm::madvise(
                    image.start.cast_mut().cast(),
                    image.end.addr() - image.start.addr(),
                    rustix::mm::Advice::LinuxDontNeed,
                )
            };
        }
    }

    /// Whether the component has this function.
    pub fn has(&self, export: Export) -> bool {
        self.export(export).is_some() || export == Export::ListTools
    }

    /// Whether all that it offers is to be run, as a server on its standard streams.
    pub fn is_a_command(&self) -> bool {
        self.has(Export::Run) && !self.has(Export::HandleRoute) && self.foreign.as_ref().is_some_and(Foreign::is_empty)
    }

    /// The functions that a component from elsewhere exports and that cannot be tools, each with the reason.
    pub fn skipped_functions(&self) -> &[String] {
        self.foreign.as_ref().map_or(&[], |foreign| &foreign.skipped)
    }

    pub(crate) fn export(&self, export: Export) -> Option<&ComponentExportIndex> {
        self.exports[export as usize].as_ref()
    }

    /// The interfaces that the component imports.
    pub fn imports(&self) -> Vec<String> {
        self.linked
            .component()
            .component_type()
            .imports(&self.sandbox.engine)
            .map(|(name, _)| name.to_owned())
            .collect()
    }
}
