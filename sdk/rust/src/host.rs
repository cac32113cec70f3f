//! The host's imports, or in a native test their stand-ins.

pub(crate) use crate::__private::bindings::toolyard::plugin::logging::Level;
#[cfg(target_family = "wasm")]
pub(crate) use crate::__private::bindings::toolyard::plugin::{
    changes::*,
    config::{folders, get as config},
    context::*,
    logging::log,
};
#[cfg(not(target_family = "wasm"))]
pub(crate) use crate::testing::stand_ins::*;

/// Fails in a native test, where calling an import that has no stand-in would abort the process.
pub(crate) fn require(capability: &str) -> crate::Result<()> {
    if !cfg!(target_family = "wasm") {
        return Err(format!("{capability} needs the host; test this with `toolyard call`").into());
    }
    Ok(())
}
