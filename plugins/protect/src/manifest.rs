//! What a build was made from, and what it wrote. It is kept in the database, out of a tamperer's reach.

use std::collections::{BTreeMap, BTreeSet};

use toolyard_sdk::data;

use crate::script::Format;

#[data]
#[derive(Default)]
pub struct Manifest {
    /// Each source file's hash.
    pub inputs: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, Written>,
    pub warnings: Vec<String>,
    /// What its plan left out.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The broken imports that it was made with, knowingly. A build of 0.1.0 has no such list.
    #[serde(default)]
    pub known_broken: Option<BTreeSet<String>>,
}

#[data]
pub struct Written {
    pub hash: String,
    pub bytes: usize,
    /// For a script, its format and the names that its source exports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<(Format, BTreeSet<String>)>,
}
