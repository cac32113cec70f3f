//! Existing MCP servers behind the host: confined processes, and servers at a URL.

mod confinement;
mod connection;
mod definitions;
mod hints;
mod known;
mod launcher;
mod npm;
mod offer;
mod package;
mod pool;
mod proxy;
mod pypi;
mod sensitivity;
mod spec;

pub(crate) use confinement::Confinement;
pub(crate) use definitions::Definitions;
pub(crate) use known::KnownServer;
pub(crate) use launcher::{Launcher, Target, private_home};
pub(crate) use package::{Package, Packages};
pub(crate) use proxy::{Carrier, Proxy, Request};
pub(crate) use sensitivity::{Sensitivity, names_an_api, secret_name};
pub(crate) use spec::PackageSpec;
