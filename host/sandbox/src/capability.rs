//! What a guest can import, one module for each.

mod calls;
mod context;
pub(crate) mod files;
pub(crate) mod logging;
pub(crate) mod net;
pub(crate) mod sql;
mod wasi_config;

use wasmtime::component::{HasSelf, Linker};

use crate::instance::State;

/// The version that wasmtime links, some of whose functions are replaced here.
const WASI_VERSION: &str = "0.2.12";

pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    crate::bindings::Plugin::add_to_linker::<_, HasSelf<State>>(linker, |state| state)?;
    wasi_config::link(linker)?;
    files::link(linker.allow_shadowing(true))?;
    net::link(linker)
}

/// Separates an error code, which the guest is given, from a trap, which stops the guest.
fn for_guest<T, E>(result: Result<T, wasmtime::Result<E>>) -> wasmtime::Result<Result<T, E>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Ok(code)) => Ok(Err(code)),
        Err(Err(trap)) => Err(trap),
    }
}
