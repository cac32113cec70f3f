//! What stands for the watcher in a build without the `watch` feature.
//!
//! Each request still looks at the config, the switches and the keys for itself, so revocations take effect.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::LiveCatalog;
use crate::access::Access;
use crate::error::Error;
use crate::home::Home;

pub(super) struct Watcher;

impl Watcher {
    pub fn new(_: Arc<LiveCatalog>, _: Arc<Access>) -> Result<Self, Error> {
        Ok(Self)
    }

    pub fn take_other_writes(&self) -> bool {
        false
    }

    pub fn follow(&mut self, _: Option<&Home>, _: &Path, _: Vec<PathBuf>, _: Vec<PathBuf>) {}
}
