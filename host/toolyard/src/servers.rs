//! Existing MCP servers behind the host: components, confined processes, and servers at a URL.

mod building;
mod component;
mod confinement;
mod connection;
mod definitions;
mod exchange;
mod heard;
mod hints;
mod known;
mod launcher;
mod npm;
mod offer;
mod package;
mod parked;
mod party;
mod pool;
mod proxy;
mod pypi;
mod roots;
mod running;
mod sensitivity;
#[cfg_attr(not(feature = "oauth"), path = "servers/no_sign_in.rs")]
mod sign_in;
mod spec;
mod survey;
mod unlisted;
mod watch;

pub(crate) use building::{Builder, Built};
pub(crate) use component::ComponentLauncher;
pub(crate) use confinement::Confinement;
pub(crate) use connection::{FAILED, SIGN_IN_REQUIRED, UNAVAILABLE};
pub(crate) use definitions::Definitions;
pub(crate) use exchange::{Ended, Exchange, Step};
pub(crate) use heard::{Hearing, Unasked};
pub(crate) use known::KnownServer;
pub(crate) use launcher::{Arguments, Launcher, Target, private_home};
pub(crate) use offer::Offer;
pub(crate) use package::{Package, Packages};
pub(crate) use party::{Owner, Party, SignInSettings};
pub(crate) use proxy::{Carrier, Proxy};
pub(crate) use roots::Roots;
pub(crate) use sensitivity::{Sensitivity, names_an_api, secret_name};
pub(crate) use sign_in::SignIns;
pub(crate) use spec::PackageSpec;
