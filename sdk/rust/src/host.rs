//! The host's imports, or in a native test their stand-ins.

pub(crate) use crate::__private::bindings::toolyard::plugin::logging::Level;
#[cfg(target_family = "wasm")]
pub(crate) use crate::__private::bindings::toolyard::plugin::{
    changes::*, config::get as config, context::*, logging::log,
};
#[cfg(not(target_family = "wasm"))]
pub(crate) use crate::testing::stand_ins::*;

/// Natively, an import with no stand-in would abort the test.
pub(crate) fn require(capability: &str) -> crate::Result<()> {
    cfg!(target_family = "wasm")
        .then_some(())
        .ok_or_else(|| format!("{capability} needs the host; test this with `toolyard call`").into())
}
